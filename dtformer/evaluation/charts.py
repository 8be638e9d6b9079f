"""Line and bar charts as inline SVG. Every label is escaped here."""

import math
from collections.abc import Mapping, Sequence
from html import escape

Point = tuple[float, float]
_COLOURS = ("#0b62c4", "#c25a00", "#1b8a5a", "#8a4fb5", "#777777")
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 480, 280, 52, 464, 34, 232


def lines(
    series: Mapping[str, Sequence[Point]], x_ticks: Mapping[float, str], x_title: str, y_title: str
) -> str:
    """The x axis runs from the first tick to the last."""
    y_ticks = _round_ticks([y for points in series.values() for _, y in points])
    first = min(x_ticks)
    last = max(x_ticks)

    def x(value: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * ((value - first) / (last - first) if last > first else 0.5)

    def y(value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0])

    parts = [_text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, x_title)]
    parts.append(
        f'<g transform="translate(12 {(_TOP + _BOTTOM) / 2}) rotate(-90)">{_text(0, 0, y_title)}</g>'
    )
    for tick in y_ticks:
        parts.append(f'<path class="grid" d="M{_LEFT} {y(tick):.1f}H{_RIGHT}"/>')
        parts.append(_text(_LEFT - 6, y(tick) + 4, f"{tick:g}", "end"))
    for tick, label in x_ticks.items():
        anchor = (
            "middle" if len(label) < 6 or first == last else {first: "start", last: "end"}.get(tick, "middle")
        )
        parts.append(_text(x(tick), _BOTTOM + 18, label, anchor))
    for index, (name, points) in enumerate(series.items()):
        colour = _COLOURS[index % len(_COLOURS)]
        left = _LEFT + 104 * index
        path = " ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x(a):.1f}" cy="{y(b):.1f}" r="2.5" fill="{colour}"/>' for a, b in points]
        parts.append(
            f'<circle cx="{left + 4}" cy="12" r="4" fill="{colour}"/>{_text(left + 13, 16, name, "start")}'
        )
    return _svg(parts, f"{y_title} by {x_title}")


def bars(rows: Mapping[str, tuple[float, float, float]], title: str) -> str:
    """For each name a value, with the low and high ends of its interval."""
    left = 84
    scale = (_RIGHT - 130) / max(high for _, _, high in rows.values())
    parts = [_text(_WIDTH / 2, _HEIGHT - 8, title)]
    for index, (name, (value, low, high)) in enumerate(rows.items()):
        middle = _TOP + (_BOTTOM - _TOP) * (index + 0.5) / len(rows)
        colour = _COLOURS[index % len(_COLOURS)]
        parts += [
            _text(left - 8, middle + 4, name, "end"),
            f'<rect x="{left}" y="{middle - 13:.1f}" width="{value * scale:.1f}" height="26" fill="{colour}"/>',
            f'<path class="interval" d="M{left + low * scale:.1f} {middle:.1f}H{left + high * scale:.1f}"/>',
            _text(left + high * scale + 6, middle + 4, f"{value:.3f}", "start"),
        ]
    return _svg(parts, title)


def _round_ticks(values: Sequence[float]) -> list[float]:
    low = min(values)
    high = max(max(values), min(values) + 0.01)
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(digit * power for digit in (1, 2, 5, 10) if (high - low) / (digit * power) <= 6)
    return [round(index * step, 10) for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _text(x: float, y: float, label: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(label)}</text>'


def _svg(parts: list[str], label: str) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>'
