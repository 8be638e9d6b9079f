"""Change a model's history without retraining it.

addition -> admitting -> layers -> store; forgetting and retraining rewrite a folder.
"""
