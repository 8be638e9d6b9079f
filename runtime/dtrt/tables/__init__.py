"""Users' files and data frames to clean arrays, and results back to files.

sources, files, delimited -> headers -> columns -> cells, times, features -> log, pairs -> output
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dtrt.tables.options import ReadOptions
from dtrt.tables.schema import Schema

if TYPE_CHECKING:
    from dtrt.tables.log import Log, read_log
    from dtrt.tables.output import write_scores
    from dtrt.tables.pairs import PairChunk, read_pairs

__all__ = ["Log", "PairChunk", "ReadOptions", "Schema", "read_log", "read_pairs", "write_scores"]

# These import DuckDB and Arrow, which loading a model does not need.
_LAZY = {
    "Log": "log",
    "read_log": "log",
    "PairChunk": "pairs",
    "read_pairs": "pairs",
    "write_scores": "output",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
