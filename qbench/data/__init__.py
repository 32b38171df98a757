"""Data sets: the catalogue, its downloads, and readers of users' files."""
