"""Score links in a changing graph, without PyTorch."""

import logging

from dtrt.errors import BackendError, DtrtError, FolderError, InputError
from dtrt.scorer import Scorer

__all__ = ["BackendError", "DtrtError", "FolderError", "InputError", "Scorer"]

logging.getLogger(__name__).addHandler(logging.NullHandler())
