"""The methods. Each is a representation plus an aggregator, joined by one pipeline."""
