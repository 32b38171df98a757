"""Statistics, tables and plots, made from stored results alone."""
