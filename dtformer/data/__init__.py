"""From a log to what training and evaluation draw on: the index, the split, negatives and node vectors."""
