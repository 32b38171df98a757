"""From a user's file to a table, and the role of each column."""
