"""One value or a column of them, however Python code holds it. This does not import Arrow."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from dtrt.errors import InputError


def is_arrow(values: object) -> bool:
    return type(values).__module__.startswith("pyarrow")


def as_column(values: Any, name: str) -> Any:
    """A list, a 1-D NumPy array or an Arrow column, from any column or scalar."""
    if isinstance(values, list):
        return values
    if isinstance(values, str | bytes | int | float):
        return [values]
    if is_arrow(values) and hasattr(values, "type"):
        return [values.as_py()] if hasattr(values, "as_py") else values
    if hasattr(values, "__array__"):
        is_masked = type(values) is not np.ndarray and np.ma.isMaskedArray(values)  # That import is slow.
        array = values if is_masked else np.asarray(values)
        if array.ndim > 1:
            raise InputError(f"{name} has shape {array.shape}. Pass one value or one column.")
        array = array.reshape(-1)
        return array.tolist() if array.dtype.kind in "OUST" or is_masked else array
    if isinstance(values, Set | Mapping):
        raise InputError(f"{name} is a {type(values).__name__}. Pass a list, so that results have an order.")
    return list(values) if isinstance(values, Iterable) else [values]


def is_scalar(values: Any) -> bool:
    return (
        isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0 or not isinstance(values, Iterable)
    )
