"""Labels to index arrays: protocols, tuplets, splits and bags."""
