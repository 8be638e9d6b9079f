"""Cells and Python values to ids, times and features."""
