"""What a cell or a column looks like, before anything is known of it."""

import re

import numpy as np

from dtrt.schema.clock import AMBIGUOUS, DATE, NUMBER
from dtrt.tables import arrow
from dtrt.tables.parsing.numbers import is_number
from dtrt.tables.parsing.times import parse_times
from dtrt.tables.table import Rows


def is_date(cell: str) -> bool:
    return bool(
        re.match(r"\d{1,4}[-/. 年]\w+[-/. 月]+\d|\d{4}-\d\d$|[A-Za-z,. ]{3,20} \d\d?\w*,? .*\d{4}", cell)
    )


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a date, as a column's name hardly ever is."""
    return is_number(cell) or is_date(cell)


class Look:
    """What the first rows of a column look like, bad rows aside."""

    def __init__(self, sample: Rows, column: int) -> None:
        cells = sample.columns[column]
        kind = parse_times(cells[:200], None)[0].kind
        self.dated = bool(2 * np.isin(kind, (DATE, AMBIGUOUS)).sum() > len(kind))
        self.numeric = bool(2 * (kind == NUMBER).sum() > len(kind))
        if not self.numeric and arrow.is_text(cells):  # Decimal commas, and dates that need --time-format.
            texts = [text.strip() for text in arrow.as_text(cells[:200]).to_pylist()]
            self.numeric = 2 * sum(map(is_number, texts)) > len(texts)
            self.dated |= 2 * sum(":" in text and is_date(text) for text in texts) > len(texts)
            cells = arrow.strings([text.replace(",", ".") for text in texts])
        times = parse_times(cells if self.numeric else cells[:0], None)[0]
        self.values = times.whole[times.kind == NUMBER]
        self.size = float(abs(self.values).max(initial=0))
        self.epoch = bool(len(self.values) and np.median(abs(self.values)) >= 10**8)
        self.timelike = (self.dated, self.epoch, self.numeric)
        self.rising = bool((np.diff(self.values) >= 0).all() and len(self.values) and np.ptp(self.values))
