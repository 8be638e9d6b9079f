"""Everything that a manifest may name, by the format that brought it.

A folder is saved under the highest format among the things that it names, so a reader that could not compute one of
them refuses it by number. A name that is not listed here can be neither saved nor opened.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

# Never add to a format that has been released: its readers would accept the folder, and pass over the new name.
_BROUGHT = {
    1: {
        "section": "format_version edges nodes snapshots last_time grid calibration schema preset split settings "
        "training files exports forgotten",
        "grid field": "origin width resolution slack",
        "calibration field": "slope intercept quantiles",
        "split field": "training_until validation_until",
        "schema field": "clock bipartite undirected columns positions edge_encoders node_encoders separator decimal",
        "clock field": "unit resolution dated format least from_dates",
        "encoder field": "column kind size dimensions centres scales flags_missing labels split_on",
        "kind of encoder": "numbers category tags",
        "setting": "history window newest_first channels direction position occurrence intersect ages cumulative "
        "summary_spans affinity_width patch_sizes channel_width position_width occurrence_width intersect_width "
        "layers heads feed_forward dropout embedding_width head_widths head_product seed epochs patience minutes "
        "epoch_edges batch_edges learning_rate weight_decay averaging recent_bias shift_grid growing_pool "
        "head_steps negatives hard_negatives ranking_loss mixed_precision split refit validation_edges test_edges",
        "choice": "history=snapshot history=event position=age position=log_gap occurrence=activity occurrence=pair "
        "occurrence=both intersect=sum intersect=mlp intersect=gru channels=node channels=edge channels=position "
        "channels=occurrence channels=intersect",
        "precision": "fp32 fp16",
        "export field": "weights pair_bytes graphs",
        "tombstone field": "ids before trained",
        "file": "weights ids is_item reference history_ends history_times history_edge_features "
        "history_node_features history_by_node_keys history_by_node_starts history_by_pair_keys "
        "history_by_pair_starts history_pairs history_tallies vectors_until vectors_rows vectors_table "
        "vectors_signs front encoder head merged",
    },
    2: {"file": "observed"},
    3: {
        "section": "previous_files",
        "setting": "joint step_partners factors epoch_growth annealing retrieval_loss",
        "choice": "occurrence=window",
        "file": "previous tombstones fusion steps_pairs steps_keys steps_starts steps_paced",
    },
}
NEWEST_FORMAT = max(_BROUGHT)
_FORMAT_OF = {
    (kind, name): number
    for number, kinds in _BROUGHT.items()
    for kind, names in kinds.items()
    for name in names.split()
}


class UnknownNameError(Exception):
    """Its text is the kind of thing and the name."""


def format_needed(manifest: Mapping[str, Any]) -> int:
    """The oldest format that has all that a manifest, in the form of its JSON, names."""
    needed = 1
    for kind, names in _names(manifest):
        for name in names:
            if (kind, name) not in _FORMAT_OF:
                raise UnknownNameError(f"{kind} {name!r:.60}")
            needed = max(needed, _FORMAT_OF[kind, name])
    return needed


def _names(manifest: Mapping[str, Any]) -> Iterator[tuple[str, Iterable[str]]]:
    yield "section", manifest
    for section in ("grid", "calibration", "split", "schema"):
        yield f"{section} field", manifest[section]
    schema = manifest["schema"]
    yield "clock field", schema["clock"]
    for encoder in schema["edge_encoders"] + schema["node_encoders"]:
        yield "encoder field", encoder
        yield "kind of encoder", [encoder["kind"]]
    yield "setting", manifest["settings"]
    for name, value in manifest["settings"].items():
        values = value if isinstance(value, list) else [value]
        yield "choice", [f"{name}={one}" for one in values if isinstance(one, str)]
    for precision, export in manifest.get("exports", {}).items():
        yield "precision", [precision]
        yield "export field", export
    for tombstone in manifest.get("forgotten", []):
        yield "tombstone field", tombstone
    yield "file", [re.sub(r"(_\d+)?(_fp16)?\.\w+$", "", name) for name in manifest["files"]]
