"""The ways in which people write a number. Python's `re` and Arrow both read these patterns."""

import re
import unicodedata
from decimal import Decimal

_SIGN = "[+-]?"
_EXPONENT = r"([eE][+-]?\d+)?"
_DIGITS = r"(\d+\.?\d*|\.\d+)"


def _thousands(separators: str) -> str:
    return rf"[1-9]\d{{0,2}}([{separators}]\d{{3}})+"


_BESIDE_POINT = _thousands(",'\xa0\u202f")
_BESIDE_COMMA = _thousands(".' \xa0\u202f")

PLAIN = _SIGN + _DIGITS + _EXPONENT
"""As a program writes it."""
BOUNDED = rf"{_SIGN}{_DIGITS}([eE][+-]?\d{{1,3}})?"
"""The same, with an exponent that is small enough to work out exactly."""
SPAN_COUNT = r"(\d{1,30}\.?\d{0,30}|\.\d{1,30})(e[+-]?\d\d?)?"
"""The number in a span of time such as "1.5h": unsigned, and short enough to work out exactly."""
DECIMAL_COMMA = rf"^(\s*{_SIGN}\d+),(\d+{_EXPONENT}\s*)$"
"""A cell with a comma for its point. Groups 1 and 2 lie on either side of it."""
GROUPED = {
    ".": rf"{_SIGN}(({_BESIDE_POINT}|\d+)(\.\d*)?|\.\d+){_EXPONENT}",
    ",": rf"{_SIGN}({_BESIDE_COMMA}|\d+)(,\d+)?{_EXPONENT}",
}
"""By decimal mark: as a spreadsheet shows it, with the separators of thousands that go with that mark."""
_ITEM = rf"({PLAIN}|(?i:nan|null|none|-?inf))"
LIST = rf"[\[({{]?\s*{_ITEM}([,;|\s]+{_ITEM})*\s*[\])}}]?"
WITH_UNIT = r"([$€£¥] ?-?[\d.,]+|-?[\d.,]+( ?[%$€£¥]| \pL{1,4}))"
SIGNED = rf"[+-][\d.,]+({_EXPONENT}|%)|[+-](?i:inf|infinity)"
"""Whatever a spreadsheet takes for a number, though it starts as a formula may."""


def whole_cell(pattern: str) -> str:
    return f"^(?:{pattern})$"


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(re.fullmatch(PLAIN, re.sub(r"(?<=\d),", ".", cell, count=1)))


def respelled(text: str) -> Decimal | None:
    """The number that a spreadsheet or a float column may have turned into this text, as in "1,512" or "1512.0"."""
    text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(_thousands(",. '"), text):
        return Decimal(re.sub(r"\D", "", text))
    return Decimal(text) if re.fullmatch(r"\d+(\.\d+)?([eE]\+?\d\d?)?", text) else None
