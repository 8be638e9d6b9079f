"""Describe a model folder."""

from typing import Any

from dtrt.folder import Folder
from dtrt.stored import Stored


def describe(folder: Folder) -> dict[str, Any]:
    manifest = folder.manifest
    stored = Stored.load(folder)
    folder.check()
    schema, history, facts = stored.schema, stored.history, stored.facts()
    return {
        "format_version": manifest["format_version"],
        **{key: facts[key] for key in ("edges", "nodes", "snapshots")},
        "observed_edges": len(history) - len(history.segments[0]),
        "preset": manifest["preset"],
        "snapshot_width": schema.clock.show_duration(stored.features.grid.width),
        "first_time": schema.clock.show(history.first_time),
        "last_time": schema.clock.show(history.last_time),
        "history": manifest["settings"]["history"],
        "bipartite": schema.bipartite,
        "undirected": schema.undirected,
        "graphs": sorted(file for file in manifest["files"].values() if file.endswith(".onnx")),
        "engines": sorted(file.name for file in folder.path.glob("*.engine")),
        "settings": manifest["settings"],
        "training": manifest["training"],
    }
