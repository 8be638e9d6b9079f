"""Where the network runs. Importing this loads no runtime and looks for no GPU."""

from dtrt.backends.choice import ACCELERATORS, NAMES, NVIDIA, checked_choice, open_backend
from dtrt.backends.runner import Backend, Runner

__all__ = ["ACCELERATORS", "NAMES", "NVIDIA", "Backend", "Runner", "checked_choice", "open_backend"]
