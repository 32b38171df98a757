"""Rows that a person checks: picking them, matching them, and the shares that they give."""
