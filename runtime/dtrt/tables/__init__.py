"""Users' files, data frames and Python values in; results out.

`formats` opens a source as a Table, `detection` says what its rows and columns are, `parsing` reads its cells, and
`readers` put the three together. DuckDB and Arrow are imported only by the modules that need them, since loading a
model does not.
"""

from dtrt.tables.options import ReadOptions

__all__ = ["ReadOptions"]
