"""Rank held-out edges against other destinations, for the model and for simple rules alike."""

from dtformer.evaluation.held_out import evaluate_held_out
from dtformer.evaluation.ranking import Scorers, rank_edges
from dtformer.evaluation.results import MODEL, Evaluation
from dtformer.evaluation.saved import evaluate

__all__ = ["MODEL", "Evaluation", "Scorers", "evaluate", "evaluate_held_out", "rank_edges"]
