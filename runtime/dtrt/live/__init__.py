"""Change a model's history without retraining it: observing, forgetting, and putting a new model in its place.

An `addition` passes the rules in `admitting`, `applying` makes the next state of it, and `live_folder` saves that.
"""
