"""Score or recommend over a folder of files on Ray. This needs the `ray` extra."""

from dtrt.bulk.jobs import recommend_folder, score_folder

__all__ = ["recommend_folder", "score_folder"]
