"""A model's history as a table, with the user's own ids and times."""

import numpy as np
import pyarrow.compute as pc

from dtrt.arrays import Floats, Ints
from dtrt.schema import Clock, Schema
from dtrt.schema.clock import NANO, UNITS
from dtrt.schema.columns import Numbers
from dtrt.schema.encoders import decode
from dtrt.storage.state import ModelState
from dtrt.tables import arrow
from dtrt.tables.arrow import Column
from dtrt.tables.names import ROLES
from dtrt.tables.output import Writer

_CELLS_AT_ONCE = 2**20
_DIGITS = 6  # All that a float32 keeps.


def write_history(state: ModelState, writer: Writer) -> None:
    """One row for each edge, oldest first, under the training file's names."""
    schema, history = state.schema, state.history
    ids = arrow.strings(state.nodes.ids[: len(state.nodes)])
    names = [name or role for name, role in zip(schema.role_names, ROLES, strict=True)]
    step = _CELLS_AT_ONCE // (len(ROLES) + history.feature_width)
    for start in range(0, len(history), step):
        edges = history.at(np.arange(start, min(start + step, len(history))))
        ends = [ids.take(arrow.from_numpy(end)) for end in edges.ends.T]
        features = _feature_columns(schema, edges.features)
        columns = [*ends, _times(schema.clock, edges.times), *(column for _, column in features)]
        writer.write_columns([*names, *(name for name, _ in features)], columns, 0)


def _times(clock: Clock, ticks: Ints) -> Column:
    """Text in UTC if the log had dates, and otherwise numbers in its unit. Either is exact."""
    whole, rest = np.divmod(ticks, clock.resolution)
    if clock.from_dates:
        if rest.any():
            return arrow.strings(list(map(clock.show, ticks.tolist())))
        return pc.replace_substring(arrow.strings(whole.astype("M8[s]").astype(str).tolist()), "T", " ")
    unit = UNITS[clock.unit or "s"] * clock.resolution
    if not unit % NANO and not (ticks % (unit // NANO)).any():
        return arrow.as_text(arrow.from_numpy(ticks // (unit // NANO)))
    return arrow.strings(list(map(clock.show_number, ticks.tolist())))


def _feature_columns(schema: Schema, encoded: Floats) -> list[tuple[str, Column]]:
    columns = []
    for encoder, feature in decode(encoded, schema.edge_encoders):
        if not isinstance(feature, Numbers):
            columns.append(
                (encoder.column, arrow.strings(feature.cells).take(arrow.from_numpy(feature.codes)))
            )
            continue
        for dimension, centre, scale in zip(encoder.dimensions, encoder.centres, encoder.scales, strict=True):
            values = _rounded(feature.values[:, dimension], centre, scale)
            name = encoder.column if encoder.size == 1 else f"{encoder.column}_{dimension + 1}"
            columns.append((name, arrow.from_numpy(values, ~np.isnan(values))))
    return columns


def _rounded(values: Floats, centre: float, scale: float) -> Floats:
    """Without the digits that storing a number made up."""
    places = _DIGITS - 1 - np.floor(np.log10(np.fmax(np.abs(values - centre), scale))).astype(int)
    rounded = values.copy()
    for count in np.unique(places).tolist():
        rounded[places == count] = values[places == count].round(count)
    return rounded + 0.0
