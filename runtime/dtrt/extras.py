"""Import optional dependencies, naming the extra that brings each."""

from importlib import import_module
from types import ModuleType

from dtrt.errors import BackendError, missing_extra


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise missing_extra(module, extra) from error
        raise BackendError(
            f"{module} is installed but does not load: {error}. Reinstall the '{extra}' extra."
        ) from error
