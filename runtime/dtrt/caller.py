"""Who waits for the work in progress. The server sets this, so that long work can stop when its client has gone."""

from contextvars import ContextVar
from dataclasses import dataclass

from dtrt.errors import DtrtError


class AbandonedError(DtrtError):
    """Nobody waits for the result any more."""


@dataclass
class Caller:
    lock_seconds: float = 60.0
    """How long it will wait for another writer to finish."""
    has_left: bool = False

    def check(self) -> None:
        if self.has_left:
            raise AbandonedError("The client went away, so its request was stopped.")


CALLER = ContextVar("caller", default=Caller())  # noqa: B039  Nothing changes the default one.
