"""Progress bars, on stderr."""

import sys
from typing import NoReturn

from tqdm import tqdm


def progress_bar(title: str, total: int, shown: bool) -> "tqdm[NoReturn]":
    return tqdm(
        desc=title,
        total=total,
        disable=not shown,
        mininterval=0.2 if sys.stderr.isatty() else 30,  # A log file keeps every redraw.
        bar_format="{l_bar}{bar:20}| {elapsed}<{remaining}{postfix}",
    )
