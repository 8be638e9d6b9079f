"""The model folder: its manifest, its files, and what they become in memory."""
