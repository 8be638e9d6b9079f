"""What a model knows besides its weights, and how that lies in the folder."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from dtrt.arrays import Tensors
from dtrt.calibration import Calibration
from dtrt.features import FeatureBuilder
from dtrt.features.affinity import NodeVectors
from dtrt.folder import Content, Folder
from dtrt.grid import Grid
from dtrt.history import History
from dtrt.nodes import Nodes
from dtrt.settings import FeatureSettings
from dtrt.tables import Schema

_HISTORY, _VECTORS = "history_", "vectors_"


@dataclass(frozen=True)
class Stored:
    schema: Schema
    nodes: Nodes
    features: FeatureBuilder
    calibration: Calibration

    @classmethod
    def load(cls, folder: Folder) -> Self:
        manifest = folder.manifest
        schema = Schema.from_json(manifest["schema"])
        nodes = Nodes(
            json.loads(folder.read("ids.json")), folder.array("is_item.npy") if schema.bipartite else None
        )

        def arrays(prefix: str) -> Tensors:
            names = (name for name in manifest["files"] if name.startswith(prefix))
            return {name.removeprefix(prefix).removesuffix(".npy"): folder.array(name) for name in names}

        settings = FeatureSettings.take(manifest["settings"])
        features = FeatureBuilder(
            History.from_arrays(arrays(_HISTORY), undirected=schema.undirected),
            Grid(**manifest["grid"]),
            settings,
            NodeVectors(**arrays(_VECTORS)) if settings.affinity_width else None,
        )
        return cls(schema, nodes, features, Calibration(**manifest["calibration"]))

    def manifest(self) -> dict[str, Any]:
        history, grid = self.features.history, self.features.grid
        return {
            "edges": len(history.times),
            "nodes": int(np.count_nonzero(np.diff(history.by_node.starts))),
            "snapshots": int(grid.index(history.times[-1:])[0]) + 1,
            "last_time": int(history.times[-1]),
            "grid": asdict(grid),
            "calibration": asdict(self.calibration),
            "schema": self.schema.to_json(),
        }

    def files(self) -> dict[str, Content]:
        files: dict[str, Content] = {"ids.json": json.dumps(self.nodes.ids).encode()}
        if self.nodes.is_item is not None:
            files["is_item.npy"] = self.nodes.is_item
        if self.features.vectors:
            files |= {f"{_VECTORS}{name}.npy": array for name, array in vars(self.features.vectors).items()}
        return files | {
            f"{_HISTORY}{name}.npy": array for name, array in self.features.history.arrays().items()
        }
