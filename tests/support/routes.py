"""Send small inputs down the routes that only large batches and large histories take."""

from dtrt.history import bloom, growing, keys
from dtrt.scoring import batches, recommending
from dtrt.tables.parsing import ids

THRESHOLDS = {
    keys: {"_MANY_VALUES": 0, "_MANY_SEARCHES": 1, "_FEW_KEYS": 0},
    bloom: {"_MANY_PAIRS": 0},
    growing: {"_PROBES": 1},
    ids: {"_SHORT": 0},
    batches: {"_FEW": 0, "_CHUNK": 7, "_MOMENT_CHUNK": 7, "_WORTH_A_THREAD": 1},
    recommending: {"_PAIRS_AT_ONCE": 64},
}


def take_large_routes(monkeypatch):
    for module, values in THRESHOLDS.items():
        for name, value in values.items():
            monkeypatch.setattr(module, name, value)
