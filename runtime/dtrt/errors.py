"""Errors that users can act on. Each message is one line: the place, the cause and the remedy.

A remedy often names a setting, which the command line, Python and HTTP each spell in their own way. So a message is
made of parts, and the part that names a setting is a `Hint`:

    InputError("The time is far ahead. Fix it", Hint(", or pass {}", "allow_gap", True), ".")
"""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import wraps

type Spelling = Callable[[str, object], str | None]
"""From a setting's name and value to how a front door writes them, or to None if it has no such setting."""


def as_option(name: str, value: object) -> str:
    """A setting as a command spells it."""
    option = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{option}" if value else f"--no-{option}"
    return f"--{option}" if value is None else f"--{option} {value}"


@dataclass(frozen=True)
class Hint:
    """Words with a setting in place of `{}`. A front door that lacks the setting leaves them out."""

    words: str
    setting: str
    value: object = None

    def worded(self, spell: Spelling) -> str:
        spelled = spell(self.setting, self.value)
        return "" if spelled is None else self.words.replace("{}", spelled)


class DtrtError(Exception):
    """Root of every error that this project raises on purpose. `str` words it for Python."""

    keywords: Collection[str] | None = None
    """The keywords that the failed call takes, if it does not take every setting that the message may name."""

    def __init__(self, *parts: "Part") -> None:
        super().__init__(*parts)

    def worded(self, spell: Spelling) -> str:
        """The message. An error within it is quoted without its full stop."""
        words = []
        for part in self.args:
            if isinstance(part, DtrtError):
                words.append(part.worded(spell).rstrip("."))
            else:
                words.append(part.worded(spell) if isinstance(part, Hint) else part)
        return "".join(words)

    @property
    def without_hints(self) -> str:
        return self.worded(lambda _name, _value: None)

    def __str__(self) -> str:
        return self.worded(self._as_keyword)

    def _as_keyword(self, name: str, value: object) -> str | None:
        if self.keywords is not None and name not in self.keywords:
            return None
        return f"`{name}`" if value is None else f"{name}={value!r}"


type Part = str | Hint | DtrtError


class InputError(DtrtError, ValueError):
    """A file, a value or a setting cannot be used."""


class FolderError(DtrtError):
    """A model folder is missing, damaged, out of date or in the way."""


class BackendError(DtrtError):
    """A backend cannot run here, or its results are wrong."""


class GpuMemoryError(BackendError):
    """The GPU has too little free memory."""


class UnavailableError(BackendError):
    """The device, driver or package is absent, as opposed to present and at fault."""

    @property
    def without_remedy(self) -> str:
        """The first sentence, for a caller that has other advice to give."""
        return self.without_hints.partition(". ")[0]


def missing_extra(module: str, extra: str) -> UnavailableError:
    return UnavailableError(
        f"{module} is not installed. Add the '{extra}' extra: pip install '.[{extra}]' in a checkout."
    )


def naming_own_keywords[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Keep a function's errors from suggesting settings that it does not take."""
    keywords = frozenset(inspect.signature(function).parameters)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except DtrtError as error:
            error.keywords = keywords
            raise

    return call
