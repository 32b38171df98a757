"""Representations whose rows are posteriors: linear models, trees, networks, or a user's own."""
