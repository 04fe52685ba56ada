"""E[y] on any rows: predictions, their intervals, average effects and curves."""
