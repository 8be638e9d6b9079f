"""Describe a model folder from its manifest."""

from typing import Any

from dtrt.folder import Folder
from dtrt.tables import Schema


def describe(folder: Folder) -> dict[str, Any]:
    manifest = folder.manifest
    folder.check()
    schema, grid = Schema.from_json(manifest["schema"]), manifest["grid"]
    return {
        **{key: manifest[key] for key in ("format_version", "edges", "nodes", "snapshots", "preset")},
        "snapshot_width": schema.clock.show_duration(grid["width"]),
        "first_time": schema.clock.show(grid["origin"]),
        "last_time": schema.clock.show(manifest["last_time"]),
        "history": manifest["settings"]["history"],
        "bipartite": schema.bipartite,
        "undirected": schema.undirected,
        "graphs": sorted(file for file in manifest["files"].values() if file.endswith(".onnx")),
        "engines": sorted(file.name for file in folder.path.glob("*.engine")),
        "settings": manifest["settings"],
        "training": manifest["training"],
    }
