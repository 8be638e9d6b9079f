"""Text, JSON, Parquet and data frames, each opened as a Table."""
