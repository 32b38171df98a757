"""Each group's shares with their intervals, and the totals and changes that follow from them."""
