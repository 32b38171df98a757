"""From documents to one row each: posteriors, network features or word patterns."""
