"""Other people's methods, aggregators and poolings."""
