"""What a model knows besides its weights, and how that lies in the folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from dtrt.arrays import Flags, Ints, Tensors
from dtrt.features import FeatureBuilder
from dtrt.features.affinity import NodeVectors
from dtrt.history import History, NodeFeatures, Segment
from dtrt.history.stack import STEPS
from dtrt.history.steps import Steps
from dtrt.schema import Schema
from dtrt.schema.nodes import Nodes
from dtrt.storage.calibration import Calibration
from dtrt.storage.folder import OBSERVED, WEIGHTS, Folder
from dtrt.storage.graphs import REFERENCE
from dtrt.storage.layers import Layer
from dtrt.storage.manifest import Manifest
from dtrt.storage.tombstones import TOMBSTONES, Tombstones
from dtrt.storage.writing import Content, Draft

_IDS = "ids.json"
_HISTORY, _VECTORS, _STEPS = "history_", "vectors_", "steps_"


@dataclass(frozen=True, eq=False)
class ModelState:
    """All of a model but its network. Observing makes another, and leaves this one as it is."""

    schema: Schema
    nodes: Nodes
    features: FeatureBuilder
    calibration: Calibration
    layers: tuple[Layer, ...] = ()
    """One for each segment of the history but the first."""
    tombstones: Tombstones = field(default_factory=Tombstones)

    @property
    def history(self) -> History:
        return self.features.history

    @classmethod
    def load(cls, folder: Folder, like: "ModelState | None" = None, *, mmap: bool = False) -> "ModelState":
        """`like` is a state with the same trained files, whose parts need not be read again."""
        names = folder.names(OBSERVED)
        held = like.layers if like else ()
        files = [folder.manifest.files[name] for name in names]
        same = next(
            (at for at, file in enumerate(files) if at >= len(held) or held[at].file != file), len(files)
        )
        # The newest layer is the first that a writer will remove.
        contents = [folder.read(name) for name in names[same:][::-1]]
        state = like or cls._trained(folder, mmap)
        layers = list(held[:same])
        nodes = state.nodes.first(
            layers[-1].nodes.stop if layers else len(state.history.node_features.trained)
        )
        for file in files[same:]:
            layer, nodes = Layer.from_bytes(contents.pop(), file, nodes, state.schema.undirected)
            layers.append(layer)
        segments = (state.history.segments[0], *(layer.segment for layer in layers))
        return state.having(History.of(segments, state.history.node_features, len(nodes)), nodes, layers)

    @classmethod
    def _trained(cls, folder: Folder, mmap: bool) -> Self:
        manifest = folder.manifest
        schema = manifest.schema
        nodes = Nodes(
            json.loads(folder.read(_IDS)), folder.array("is_item.npy") if schema.bipartite else None
        )

        def arrays(prefix: str) -> Tensors:
            names = folder.names(prefix)
            return {
                name.removeprefix(prefix).removesuffix(".npy"): folder.array(name, mmap) for name in names
            }

        settings = manifest.feature_settings
        index = arrays(_HISTORY)
        node_features = NodeFeatures(index.pop("node_features"))
        segment = Segment.from_arrays(index, undirected=schema.undirected)
        if steps := arrays(_STEPS):
            STEPS[segment] = [(1, Steps.from_arrays(steps, segment.times))]
        features = FeatureBuilder(
            History.of((segment,), node_features, len(nodes)),
            manifest.grid,
            settings,
            NodeVectors(**arrays(_VECTORS)) if settings.affinity_width else None,
            schema.blank_node(),
        )
        return cls(schema, nodes, features, manifest.calibration, tombstones=Tombstones.load(folder))

    def having(self, history: History, nodes: Nodes, layers: list[Layer]) -> Self:
        """This model with other layers. The history must hold their segments."""
        updates = tuple(
            (layer.featured_nodes, layer.node_features) for layer in layers if len(layer.featured_nodes)
        )
        node_features = NodeFeatures(history.node_features.trained, updates)
        history = History(history.segments, node_features, len(nodes), history.revoked)
        return replace(self, nodes=nodes, features=self.features.on(history), layers=tuple(layers))

    def has_features(self, nodes: Ints) -> Flags:
        """Which nodes have features of their own."""
        features = self.history.node_features(nodes)
        own: Flags = features.any(axis=1) & (features != self.schema.blank_node()).any(axis=1)
        return own

    def facts(self) -> dict[str, int]:
        history = self.history
        first, last = self.features.grid.index(np.array([history.first_time, history.last_time])).tolist()
        linked = np.zeros(len(self.nodes), bool)
        for _, segment in history.filled:
            groups = np.diff(segment.by_node.starts).nonzero()[0]
            linked[groups if segment.nodes is None else segment.nodes] = True
        return {
            "edges": len(history),
            "nodes": int(linked.sum()),
            "snapshots": last - first + 1,
            "last_time": history.last_time,
        }

    def manifest_fields(self) -> dict[str, Any]:
        """Those fields of a Manifest that follow from this state."""
        return self.facts() | {
            "grid": self.features.grid,
            "calibration": self.calibration,
            "schema": self.schema,
        }

    def draft(self, manifest: Manifest, network_files: Mapping[str, Content]) -> Draft:
        """This state as a whole model, with the network that the manifest lists and these files of it."""
        listed = {name: file for name, file in manifest.files.items() if _is_of_network(name)}
        manifest = replace(manifest, **self.manifest_fields(), files=listed, forgotten=[], previous_files=[])
        return Draft(manifest, {**network_files, **self._files()})

    def _files(self) -> dict[str, Content]:
        trained = self.history.node_features.trained
        files: dict[str, Content] = {_IDS: json.dumps(self.nodes.ids[: len(trained)]).encode()}
        if self.nodes.bipartite:
            files["is_item.npy"] = self.nodes.is_item(0, len(trained))
        if self.features.vectors:
            files |= {f"{_VECTORS}{name}.npy": array for name, array in vars(self.features.vectors).items()}
        if self.features.settings.step_partners and len(self.history.segments[0]):
            _, steps = self.history.steps[0]
            files |= {f"{_STEPS}{name}.npy": array for name, array in steps.arrays().items()}
        if self.tombstones.forgets:
            files[TOMBSTONES] = self.tombstones.to_bytes()
        index = self.history.segments[0].arrays() | {"node_features": trained}
        files |= {f"{_HISTORY}{name}.npy": array for name, array in index.items()}
        return files | {layer_name(at): layer.to_bytes(self.nodes) for at, layer in enumerate(self.layers)}

    def unsaved_layer_files(self) -> dict[str, Content]:
        layers = enumerate(self.layers)
        return {layer_name(at): layer.to_bytes(self.nodes) for at, layer in layers if layer.file is None}


def _is_of_network(name: str) -> bool:
    return name in (WEIGHTS, REFERENCE) or name.endswith(".onnx")


def layer_name(at: int) -> str:
    return f"{OBSERVED}{at:02}.safetensors"


def trained_files(folder: Folder) -> dict[str, str]:
    """The files that only training and forgetting change."""
    names = [WEIGHTS, _IDS, *folder.names(_HISTORY), *folder.names(_VECTORS), *folder.names(TOMBSTONES)]
    return {name: folder.manifest.files[name] for name in names}


def history_files(folder: Folder) -> dict[str, str]:
    """The files that a score depends on."""
    return trained_files(folder) | {name: folder.manifest.files[name] for name in folder.names(OBSERVED)}
