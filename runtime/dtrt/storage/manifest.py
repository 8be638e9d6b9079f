"""What manifest.json says."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from dtrt.features.grid import Grid
from dtrt.features.settings import FeatureSettings
from dtrt.schema import Schema
from dtrt.storage.calibration import Calibration

Precision = Literal["fp32", "fp16"]
Shapes = dict[str, list[int | str]]
"""By name, each input's axes: a size, or the name of a dynamic axis."""


@dataclass(frozen=True)
class Split:
    """The ticks of the last training edge and of the last validation edge."""

    training_until: int
    validation_until: int


@dataclass(frozen=True)
class Export:
    weights: str
    """The hash of the weights that were traced."""
    pair_bytes: int
    """Roughly the working memory of one pair, by which batches are sized."""
    graphs: dict[str, Shapes]
    """In running order."""


@dataclass(frozen=True)
class OldForget:
    """One forget, as formats 1 and 2 record it. `Tombstones` takes it over."""

    ids: list[list[int]]
    """Hashes of the forgotten ids: of sources, or of any node, and then of items."""
    before: str | None
    """The time before which edges were forgotten, as the clock shows it, so that it outlives a retraining."""
    trained: str | None = None
    """The fingerprint that training's edges had until then."""


@dataclass(frozen=True)
class Manifest:
    # The size of the history, as it was when training or a forget last wrote it.
    edges: int
    nodes: int
    snapshots: int
    last_time: int

    grid: Grid
    calibration: Calibration
    schema: Schema
    preset: str
    split: Split
    settings: dict[str, Any]
    """Those of the features, the network and training, side by side. Only the first matter to the runtime."""
    training: dict[str, Any]
    """The report of the run, which is only ever shown."""
    format_version: int = 1
    files: dict[str, str] = field(default_factory=dict)
    """From each file's plain name to its name on disk, which includes its hash."""
    exports: dict[Precision, Export] = field(default_factory=dict)
    forgotten: list[OldForget] = field(default_factory=list)
    previous_files: list[str] = field(default_factory=list)
    """The names on disk of the previous model's files. Many are this one's too."""

    @property
    def every_file(self) -> set[str]:
        return {*self.files.values(), *self.previous_files}

    @property
    def feature_settings(self) -> FeatureSettings:
        return FeatureSettings.take(self.settings)

    def to_json(self) -> dict[str, Any]:
        plain: dict[str, Any] = json.loads(json.dumps(self, default=vars, allow_nan=False))
        for optional in ("exports", "forgotten", "previous_files"):
            if not plain[optional]:
                del plain[optional]
        return plain

    @classmethod
    def from_json(cls, plain: Mapping[str, Any]) -> Self:
        typed = {
            "grid": Grid(**plain["grid"]),
            "calibration": Calibration(**plain["calibration"]),
            "schema": Schema.from_json(plain["schema"]),
            "split": Split(**plain["split"]),
            "exports": {precision: Export(**one) for precision, one in plain.get("exports", {}).items()},
            "forgotten": [OldForget(**one) for one in plain.get("forgotten", [])],
        }
        return cls(**{**plain, **typed})
