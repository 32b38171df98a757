"""A method fitted to a user's rows: the quantifier, its fitting, its file and its inspection."""
