"""From a specification to cells, and from cells to stored results."""
