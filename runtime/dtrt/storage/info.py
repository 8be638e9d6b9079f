"""Describe a model folder."""

import time
from datetime import UTC, datetime
from typing import Any

from dtrt.storage.folder import Folder
from dtrt.storage.state import ModelState


def identity(folder: Folder) -> dict[str, Any]:
    """Which model it is, and how old."""
    return {
        "model": folder.name,
        "trained_at": f"{datetime.fromtimestamp(folder.trained_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "age_seconds": max(int(time.time()) - folder.trained_at, 0),
    }


def describe(folder: Folder) -> dict[str, Any]:
    manifest = folder.manifest
    state = ModelState.load(folder, mmap=True)
    folder.check_all()
    previous = folder.previous()
    schema = state.schema
    history = state.history
    facts = state.facts()
    return {
        **identity(folder),
        "previous_model": previous and previous.name,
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
