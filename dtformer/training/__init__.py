"""`pipeline` goes from a log to a folder. It calls `loop` for the epochs, which calls `step` for each batch."""
