"""Data sets: the catalogue, its downloads, and those made of users' files."""
