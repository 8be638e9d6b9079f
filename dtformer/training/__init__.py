"""`pipeline` goes from a data set to a tested network.

It calls `loop` for the epochs, which calls `step` for each batch.
"""
