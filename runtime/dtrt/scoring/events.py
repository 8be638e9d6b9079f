"""Score rows that are real events. Each sees the earlier ones, as if they had been observed, and none is stored."""

from dtrt.arrays import Flags, Floats
from dtrt.errors import Hint, InputError
from dtrt.live.addition import Addition
from dtrt.live.admitting import admitted
from dtrt.live.applying import number_all, previewed
from dtrt.schema.nodes import Unknown
from dtrt.scoring.predictor import Predictor


def score_events(predictor: Predictor, events: Addition) -> tuple[Floats, Flags]:
    """Scores and cold flags. An event that the history holds already is seen once."""
    state = predictor.state
    events = events.translated(state.schema)
    fresh = admitted(state, events, allow_gap=True, skip_known=True, again=False)
    unknown: Unknown = {}
    predictor = predictor.on(previewed(state, fresh, unknown))
    ends = number_all(state.nodes, events, unknown)[events.edges.ends]
    queries = predictor.state.features.queries(ends, events.edges.times)
    return predictor.scores(queries), predictor.cold(queries)


def features_need_events() -> InputError:
    return InputError(
        "A score does not see its own edge's features, only those of earlier events. Leave them out",
        Hint(", or pass {}", "events", True),
        ".",
    )
