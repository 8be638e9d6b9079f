"""Turn feature columns into bounded numbers, with statistics that no order of rows can change."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dtrt.arrays import Flags, Floats
from dtrt.schema.columns import Feature, Labels, Numbers, check_width, split_tags

MAX_LABELS = 32
_BOUND = 10.0
_OTHER_LABEL = "OTHER"  # Real labels are in lower case.
_HUGE = 1e150  # Differences and sums of values this large still fit a float.


@dataclass(frozen=True)
class Encoder:
    """How one column becomes features.

    "numbers": dimension `dimensions[k]` of the cell becomes `asinh((x - centres[k]) / scales[k])`, and
    `flags_missing` adds a feature that is 1 where the cell has a gap.
    "category" and "tags": one feature for each of `labels`, then one for every other label.
    """

    column: str
    kind: str
    size: int = 1  # Numbers in a cell.
    dimensions: list[int] = field(default_factory=list)
    centres: list[float] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)
    flags_missing: bool = False
    labels: list[str] = field(default_factory=list)
    split_on: str = ""  # The character between tags.

    @property
    def width(self) -> int:
        if self.kind == "numbers":
            return len(self.dimensions) + self.flags_missing
        return len(self.labels) + 1 if self.labels else 0


def fit(feature: Feature, training: Flags) -> Encoder:
    return _fit_numbers(feature, training) if isinstance(feature, Numbers) else _fit_labels(feature, training)


def _finite(values: Floats) -> Floats:
    """As float64, with NaN for infinities and no negative zero."""
    values = values.astype(np.float64)
    return np.where(np.isfinite(values), np.clip(values, -_HUGE, _HUGE) + 0.0, np.nan)


def _fit_numbers(feature: Numbers, training: Flags) -> Encoder:
    dimensions, centres, scales = [], [], []
    gaps = np.zeros(int(training.sum()), bool)
    for dimension, column in enumerate(feature.values.T):
        values = _finite(column[training])
        gaps |= np.isnan(values)
        values = np.sort(values[~np.isnan(values)])
        if len(values) and values[0] < values[-1]:  # A constant says nothing.
            low, centre, high = np.quantile(values, [0.25, 0.5, 0.75])
            dimensions.append(dimension)
            centres.append(float(centre))
            scales.append(max(float(high - low or abs(values - centre).max()), 1 / _HUGE))
    flags_missing = bool(gaps.any() and not gaps.all())
    return Encoder(
        feature.name, "numbers", feature.values.shape[1], dimensions, centres, scales, flags_missing
    )


def _fit_labels(feature: Labels, training: Flags) -> Encoder:
    counts = np.bincount(feature.codes[training], minlength=len(feature.cells)).tolist()
    seen = [(cell, count) for cell, count in zip(feature.cells, counts, strict=True) if count and cell]
    separator = _tag_separator({cell for cell, _ in seen})
    totals = Counter[str]()
    for cell, count in seen:
        for label in split_tags(cell, separator):
            totals[label] += count
    # A label seen once is a name, and nothing can be learnt from it.
    common = sorted(
        (label for label in totals if totals[label] > 1), key=lambda label: (-totals[label], label)
    )
    return Encoder(
        feature.name, "tags" if separator else "category", labels=common[:MAX_LABELS], split_on=separator
    )


def _tag_separator(cells: set[str]) -> str:
    """What separates tags. Commas and semicolons also occur in names, where splitting shares nothing."""
    if cells and all(cell.startswith("[") and cell.endswith("]") for cell in cells):
        return ","
    for separator in "|;,":
        if any(separator in cell for cell in cells):
            tags = set().union(*(split_tags(cell, separator) for cell in cells))
            if separator == "|" or len(tags) < len(cells):
                return separator
    return ""


def apply(encoders: Sequence[Encoder], features: Sequence[Feature], rows: int) -> Floats:
    """The features (rows, width) as float32. A missing value is 0."""
    width = sum(encoder.width for encoder in encoders)
    check_width(width, "The feature columns")
    encoded = np.zeros((rows, width), np.float32)
    start = 0
    for encoder, feature in zip(encoders, features, strict=True):
        out = encoded[:, start : start + encoder.width]
        start += encoder.width
        if encoder.width and isinstance(feature, Numbers):
            step = 1 + (1 << 20) // encoder.size
            for row in range(0, rows, step):
                _encode_numbers(encoder, _finite(feature.values[row : row + step]), out[row : row + step])
        elif encoder.width and isinstance(feature, Labels):
            index = {label: i for i, label in enumerate(encoder.labels)}
            by_cell = np.zeros((len(feature.cells), encoder.width), bool)
            for at, cell in enumerate(feature.cells):
                for label in split_tags(cell, encoder.split_on):
                    by_cell[at, index.get(label, -1)] = True
            out[:] = by_cell[feature.codes]
    return encoded


def _encode_numbers(encoder: Encoder, values: Floats, out: Floats) -> None:
    scaled = np.arcsinh((values[:, encoder.dimensions] - encoder.centres) / encoder.scales)
    out[:, : len(encoder.dimensions)] = np.nan_to_num(np.clip(scaled, -_BOUND, _BOUND))
    if encoder.flags_missing:
        out[:, -1] = np.isnan(values).any(axis=1)


def missing(encoder: Encoder, rows: int) -> Feature:
    """A column with nothing in it."""
    if encoder.kind == "numbers":
        return Numbers(encoder.column, np.full((rows, encoder.size), np.nan))
    return Labels(encoder.column, [""], np.zeros(rows, np.int32))


def reencode(encoded: Floats, old: Sequence[Encoder], new: Sequence[Encoder]) -> Floats:
    """Features for other encoders, from what the old ones kept. What they dropped counts as missing."""
    if list(old) == list(new):
        return encoded
    known = {(one.column, one.kind == "numbers", one.size): (one, part) for one, part in _parts(encoded, old)}
    features = []
    for encoder in new:
        found = known.get((encoder.column, encoder.kind == "numbers", encoder.size))
        features.append(_decode(*found, encoder.split_on) if found else missing(encoder, len(encoded)))
    return apply(new, features, len(encoded))


def decode(encoded: Floats, encoders: Sequence[Encoder]) -> list[tuple[Encoder, Feature]]:
    """Each column that gave any features, as far as those keep it."""
    return [(one, _decode(one, part, one.split_on)) for one, part in _parts(encoded, encoders)]


def _parts(encoded: Floats, encoders: Sequence[Encoder]) -> list[tuple[Encoder, Floats]]:
    stops = np.cumsum([encoder.width for encoder in encoders], dtype=int)
    return [
        (one, encoded[:, stop - one.width : stop])
        for one, stop in zip(encoders, stops, strict=True)
        if one.width
    ]


def _decode(encoder: Encoder, encoded: Floats, separator: str) -> Feature:
    if encoder.kind != "numbers":
        rows, codes = np.unique(encoded > 0, axis=0, return_inverse=True)
        labels = np.array([*encoder.labels, _OTHER_LABEL])
        return Labels(encoder.column, [*(separator.join(labels[row]) for row in rows), ""], codes)
    scaled = encoded[:, : len(encoder.dimensions)].astype(np.float64)
    if encoder.flags_missing:
        scaled[(encoded[:, -1:] > 0) & (scaled == 0)] = np.nan
    values = np.full((len(encoded), encoder.size), np.nan)
    values[:, encoder.dimensions] = np.sinh(scaled) * encoder.scales + encoder.centres
    return Numbers(encoder.column, values)
