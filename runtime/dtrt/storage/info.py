"""Describe a model folder."""

from typing import Any

from dtrt.storage.folder import Folder
from dtrt.storage.state import ModelState


def describe(folder: Folder) -> dict[str, Any]:
    manifest = folder.manifest
    state = ModelState.load(folder)
    folder.check()
    schema = state.schema
    history = state.history
    facts = state.facts()
    return {
        "format_version": manifest.format_version,
        **{key: facts[key] for key in ("edges", "nodes", "snapshots")},
        "observed_edges": len(history) - len(history.segments[0]),
        "preset": manifest.preset,
        "snapshot_width": schema.clock.show_duration(state.features.grid.width),
        "first_time": schema.clock.show(history.first_time),
        "last_time": schema.clock.show(history.last_time),
        "history": state.features.settings.history,
        "bipartite": schema.bipartite,
        "undirected": schema.undirected,
        "graphs": sorted(file for file in manifest.files.values() if file.endswith(".onnx")),
        "engines": sorted(file.name for file in folder.path.glob("*.engine")),
        "settings": manifest.settings,
        "training": manifest.training,
    }
