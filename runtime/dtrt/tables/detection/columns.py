"""Decide which columns are the source, the destination and the time."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dtrt.errors import Hint, InputError
from dtrt.schema.schema import Schema
from dtrt.tables import arrow, names
from dtrt.tables.detection.looks import Look
from dtrt.tables.names import ROLES
from dtrt.tables.options import ReadOptions
from dtrt.tables.table import Rows, Table, quoted

_WORDS = {"src": "source", "dst": "destination", "time": "time"}
# Unsorted numbers no larger than this could as well be weights or ratings.
_WEIGHT_SIZE = 1000


class Roles(NamedTuple):
    src: int
    dst: int
    time: int | None


def find_column(table: Table, wanted: str | int, setting: str) -> int:
    """The column that a setting names: by name, then by name in any case, then by position from 1."""
    if isinstance(wanted, str):
        for spell in (str.strip, names.key):
            found = [i for i, name in enumerate(table.names) if spell(name) == spell(wanted) != ""]
            if len(found) > 1:
                raise InputError(
                    f"{table.name} has {len(found)} columns called {quoted(wanted)}.",
                    Hint(" Pass {} a position from 1.", setting),
                )
            if found:
                return found[0]
    if re.fullmatch(r"\d{1,9}", str(wanted)) and 1 <= int(wanted) <= len(table.names):
        return int(wanted) - 1
    raise InputError(
        f"{table.name} has no column {quoted(wanted)}",
        Hint(" for {}", setting),
        f". It has {listing(table)}. Pass a name or a position from 1.",
    )


def find_columns(table: Table, wanted: str | Sequence[str | int], setting: str) -> list[int]:
    """The columns of a list such as "amount,kind" or "4-10"."""
    if isinstance(wanted, str):
        wanted = [wanted] if wanted in table.names else [part.strip() for part in wanted.split(",")]
    found: list[int] = []
    for part in wanted:
        span = None if part in table.names else re.fullmatch(r"(\d+)-(\d+)", str(part))
        bounds: list[str | int] = [int(span[1]), int(span[2])] if span else [part]
        ends = [find_column(table, bound, setting) for bound in bounds]
        found += range(min(ends), max(ends) + 1)
    return list(dict.fromkeys(found))


def listing(table: Table, sample: Rows | None = None) -> str:
    width = len(table.names)
    if table.headed:
        shown = [f"{i + 1} {quoted(name.strip())}" for i, name in enumerate(table.names[:20])]
    elif sample is not None and len(sample.good):
        shown = [f"{i + 1} (holding {quoted(column[0])})" for i, column in enumerate(sample.columns[:20])]
    else:
        return f"{width} columns and no header"
    return "columns " + ", ".join(shown) + (f" and {width - 20} more" if width > 20 else "")


def log_roles(table: Table, sample: Rows, options: ReadOptions) -> Roles:
    """The columns of a log that no model has seen."""
    found = _given(table, options)
    _require_width(table, sample, 3)
    if table.headed:
        _by_name(table, sample, found)
        if "time" not in found:
            _offer(found, "time", [i for i in _free(table, found) if Look(sample, i).dated])
        rest = [i for i in _free(table, found) if table.names[i].strip()]
        if "time" in found and len(rest) + len(found) == 3:
            _fill_ends(found, [i for i in rest if not names.is_weight(table.names[i])])
    else:
        if "time" not in found:
            _offer(found, "time", _unnamed_times(table, sample, found))
        if "time" in found:
            _fill_ends(found, _free(table, found))
    return _roles(table, sample, found, ROLES if table.headed or "time" in found else ["time"])


def pair_roles(table: Table, sample: Rows, options: ReadOptions, schema: Schema) -> Roles:
    """The columns of a file laid out like the training file, or of bare pairs."""
    timeless = options.time == "none" and "none" not in table.names
    roles = ROLES[:2] if timeless else ROLES
    found = _given(table, options, roles)
    _require_width(table, sample, 2)
    trained = dict(zip(ROLES, schema.positions, strict=True))
    if table.headed:
        for role in roles:
            wanted = names.key(schema.columns[trained[role]])
            _offer(found, role, [i for i in _free(table, found) if names.key(table.names[i]) == wanted != ""])
        _by_name(table, sample, found, roles)
        if not timeless and "time" not in found:
            _offer(found, "time", [i for i in _free(table, found) if Look(sample, i).dated])
        if len(rest := _free(table, found)) + len(found.keys() - {"time"}) == 2:
            _fill_ends(found, rest)
        return _roles(table, sample, found, ROLES[:2])
    if len(table.names) == 2:
        _fill_ends(found, _free(table, found))
        return _roles(table, sample, found, ROLES[:2])

    for role, at in zip(roles, _unnamed_layout(sample, schema), strict=False):
        _offer(found, role, [at] if at in _free(table, found) else [])
    if options.time is None and "time" in found and schema.clock.dated:
        look = Look(sample, found["time"])
        if look.numeric and look.size <= _WEIGHT_SIZE:
            raise InputError(
                f"{table.name}: {table.label(found['time'])} holds small numbers, and this model's times "
                "are dates.",
                Hint(" Pass {} if it is a weight or a label", "time", "none"),
                Hint(", or {} with its position.", "time"),
            )
    return _roles(table, sample, found, roles)


def _unnamed_layout(sample: Rows, schema: Schema) -> list[int]:
    """Where the source, destination and time are in pairs with no header, if their width tells."""
    width = len(sample.columns)
    time = schema.positions[2]
    if width != len(schema.columns):
        return [0, 1, 2] if width == 3 else []
    # Bare pairs have their time last, even if the training file did not.
    if width == 3 and time != 2 and Look(sample, time).timelike < Look(sample, 2).timelike:
        return [0, 1, 2]
    return schema.positions


def _given(table: Table, options: ReadOptions, roles: Sequence[str] = ROLES) -> dict[str, int]:
    wanted = {role: getattr(options, role) for role in roles}
    found = {role: find_column(table, name, role) for role, name in wanted.items() if name is not None}
    if len(set(found.values())) < len(found):
        raise InputError(f"{table.name}: the source, the destination and the time must be different columns.")
    return found


def _require_width(table: Table, sample: Rows, least: int) -> None:
    if len(table.names) < least:
        needs = "a source, a destination and a time" if least == 3 else "a source and a destination"
        raise InputError(
            f"{table.name} needs {needs}, but has only {listing(table, sample)}.",
            Hint(" If its cells were split wrongly, pass {}.", "separator") if table.separator else "",
        )


def _free(table: Table, found: dict[str, int]) -> list[int]:
    return [i for i in range(len(table.names)) if i not in found.values()]


def _offer(found: dict[str, int], role: str, candidates: list[int]) -> None:
    if len(candidates) == 1:
        found.setdefault(role, candidates[0])


def _fill_ends(found: dict[str, int], columns: list[int]) -> None:
    found.update(zip([role for role in ROLES[:2] if role not in found], columns, strict=False))


def _by_name(table: Table, sample: Rows, found: dict[str, int], roles: Sequence[str] = ROLES) -> None:
    candidates = dict(
        zip(ROLES, (*names.end_candidates(table.names), names.time_candidates(table.names)), strict=True)
    )
    for role in reversed(roles):
        free = [i for i in candidates[role] if i not in found.values()]
        if len(free) > 1 and role not in found:
            rivals = " or ".join(table.label(i) for i in free)
            raise InputError(
                f"{table.name}: the {_WORDS[role]} could be {rivals}. It has {listing(table, sample)}.",
                Hint(" Pass {}.", role),
            )
        _offer(found, role, free)


def _roles(table: Table, sample: Rows, found: dict[str, int], required: Sequence[str]) -> Roles:
    if missing := [role for role in required if role not in found]:
        raise InputError(
            f"{table.name}: cannot tell which column is the {_WORDS[missing[0]]}. "
            f"It has {listing(table, sample)}. Pass ",
            *(Hint(" and {}" if at else "{}", role) for at, role in enumerate(missing)),
            " with a name or a position from 1.",
        )
    return Roles(found["src"], found["dst"], found.get("time"))


def _unnamed_times(table: Table, sample: Rows, found: dict[str, int]) -> list[int]:
    """The columns that could be the time, with no header. The ends come first, unless a date does."""
    free = _free(table, found)[:20]
    looks = {i: Look(sample, i) for i in free}
    if dated := [i for i in free if looks[i].dated]:
        after = arrow.as_text(sample.columns[min(dated[0] + 1, free[-1])][:1])
        if arrow.matches(after, r"^\s*\d\d?:\d\d").any():
            raise InputError(
                f"{table.name}: the date in {table.label(dated[0])} has its time of day in the next column. "
                "Make them one cell",
                Hint(", or pass {} to use the day alone", "time", dated[0] + 1),
                ".",
            )
        return dated
    if any(re.match(r"%\s*(sym|asym|bip)\b", line) for line in table.comments):
        return [3] if 3 in free else []  # KONECT's third column is always the weight.
    ends = free[: 2 - len(found)]
    later = [i for i in free[len(ends) :] if looks[i].numeric]
    if not ends and len(free) == 1:
        return free
    times = [i for i in later if looks[i].epoch]
    if not times and not any(looks[i].epoch for i in ends):
        times = [i for i in later if looks[i].rising or looks[i].size > _WEIGHT_SIZE]
    if len(ends) == 2 and len(times) == 1:
        first, second, third = (looks[i] for i in (*ends, *times))
        if first.rising and not third.rising and _shared(third, second) > max(0.5, _shared(first, second)):
            return []  # Contact data is often "time i j".
    return times


def _shared(one: Look, other: Look) -> float:
    """The share of one column's values that the other has too."""
    return float(np.isin(one.values, other.values).sum() / max(len(one.values), 1))
