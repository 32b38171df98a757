"""From a sample's rows to its shares. The registry finds every aggregation declared here."""
