"""Change a deployed model: observing, forgetting, putting a new model in its place, and going back.

An `addition` passes the rules in `admitting`, `applying` makes the next state of it, and `live_folder` saves that.
"""
