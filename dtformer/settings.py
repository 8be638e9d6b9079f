"""Every setting, and the two presets. A preset is nothing but settings."""

import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from dtrt.errors import InputError
from dtrt.features.settings import FeatureSettings, Section

_MOST_NEGATIVES = 1000
_MOST_PAIRS = 2**24
_SMALL_LOG = 50_000  # Training edges. The epochs of a larger log grow with it.
_WHERE_SETTINGS_ARE = (
    "docs/settings.md lists them. They take no [tables], and the preset and the snapshot are not among them."
)


@dataclass(frozen=True)
class NetworkSettings(Section):
    """See docs/settings.md. The defaults here are the paper's."""

    patch_sizes: tuple[int, ...] = (2, 4, 8)
    channel_width: int = 50
    position_width: int = 100
    occurrence_width: int = 50
    intersect_width: int = 50
    layers: int = 2
    heads: int = 2
    feed_forward: int = 4
    dropout: float = 0.1
    embedding_width: int = 172
    head_widths: tuple[int, ...] = (172,)
    head_product: bool = False
    factors: int = 14

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("channel_width", "position_width", "occurrence_width", "intersect_width")
        self.require_positive("layers", "heads", "feed_forward", "embedding_width", "factors")
        self.require_at_most(512, "channel_width", "position_width", "occurrence_width", "intersect_width")
        self.require_at_most(4096, "patch_sizes", "embedding_width", "head_widths", "factors")
        self.require_at_most(16, "layers", "feed_forward")
        sizes = self.patch_sizes
        self.require("patch_sizes", 0 < len(sizes) == len(set(sizes) - {0}), "distinct sizes above 0")
        self.require("head_widths", 0 not in self.head_widths, "widths above 0")
        self.require("position_width", self.position_width % 2 == 0, "even")
        self.require("dropout", self.dropout < 1, "below 1")


@dataclass(frozen=True)
class TrainingSettings(Section):
    """See docs/settings.md. The defaults here are the paper's."""

    seed: int = 0
    epochs: int = 100
    patience: int = 20
    minutes: float = 0.0
    epoch_edges: int = 0
    epoch_growth: float = 0.0
    batch_edges: int = 200
    learning_rate: float = 1e-4
    annealing: bool = False
    weight_decay: float = 0.0
    averaging: float = 0.0
    recent_bias: float = 0.0
    shift_grid: bool = False
    growing_pool: bool = False
    head_steps: int = 0
    negatives: int = 1
    hard_negatives: float = 0.0
    ranking_loss: float = 0.0
    retrieval_loss: float = 0.0
    mixed_precision: bool = False
    split: tuple[float, ...] = (80, 10, 10)
    refit: bool = False
    validation_edges: int = 4000
    test_edges: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("epochs", "patience", "batch_edges", "learning_rate", "negatives")
        self.require_positive("validation_edges")
        self.require("split", not self.refit or self.split == TrainingSettings.split, "left out of a refit")
        self.require("epoch_growth", self.epoch_growth <= 1, "at most 1")
        self.require("averaging", self.averaging < 1, "below 1")
        self.require("hard_negatives", self.hard_negatives < 1, "below 1")
        self.require("split", len(self.split) == 3 and min(self.split) > 0, "three shares above 0")

    def epoch_size(self, training_edges: int) -> int:
        growth = max(training_edges / _SMALL_LOG, 1) ** self.epoch_growth
        return min(round(self.epoch_edges * growth) or training_edges, training_edges)


PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "default": {
        "window": 8,
        "newest_first": True,
        "direction": True,
        "position": "log_gap",
        "occurrence": "window",
        "ages": (1, 4, 16),
        "cumulative": True,
        "summary_spans": (1 / 64, 1 / 8, 1, 2, 4, 16, 64),
        "affinity_width": 32,
        "step_partners": 6,
        "joint": False,
        "patch_sizes": (4, 8),
        "channel_width": 4,
        "position_width": 8,
        "occurrence_width": 4,
        "intersect_width": 4,
        "layers": 1,
        "heads": 1,
        "feed_forward": 2,
        "dropout": 0.0,
        "embedding_width": 32,
        "head_widths": (64, 32),
        "head_product": True,
        "epochs": 16,
        "patience": 8,
        "epoch_edges": 12800,
        "epoch_growth": 0.5,
        "batch_edges": 64,
        "learning_rate": 8e-3,
        "annealing": True,
        "weight_decay": 0.05,
        "averaging": 0.99,
        "recent_bias": 1.0,
        "shift_grid": True,
        "growing_pool": True,
        "head_steps": 3,
        "negatives": 15,
        "hard_negatives": 0.6,
        "ranking_loss": 1.0,
        "retrieval_loss": 0.3,
    },
}


@dataclass(frozen=True)
class Settings:
    features: FeatureSettings
    network: NetworkSettings
    training: TrainingSettings

    def __post_init__(self) -> None:
        width = self.network.channel_width * len(self.features.channels)
        self.network.require(
            "heads", width % self.network.heads == 0, f"a divisor of the encoders' width, {width}"
        )

    @classmethod
    def of(cls, preset: str = "default", changes: Mapping[str, Any] | None = None) -> Self:
        """A preset with some of its settings changed."""
        if preset not in PRESETS:
            raise InputError(f"There is no preset {preset!r}. Choose one of {', '.join(PRESETS)}.")
        values = PRESETS[preset] | _as_meant(changes)
        settings = cls(
            FeatureSettings.take(values), NetworkSettings.take(values), TrainingSettings.take(values)
        )
        known = settings.flat()
        for name in values.keys() - known.keys():
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
            hint = f"Did you mean {close[0]}?" if close else _WHERE_SETTINGS_ARE
            raise InputError(f"There is no setting {name!r}. {hint}")
        return settings

    @classmethod
    def saved(cls, values: Mapping[str, Any], changes: Mapping[str, Any] | None = None) -> Self:
        """A folder's settings, with some changed."""
        changes = _as_meant(changes)
        if changes.get("refit"):
            changes.setdefault("split", TrainingSettings.split)
        # On top of the paper preset, which changes nothing: a setting added later must mean what its absence meant.
        return cls.of("paper", {**values, **changes})

    def check_size(self) -> None:
        """Refuse to train with what would exhaust the memory. A model that is already trained is not held to this."""
        training = self.training
        training.require_at_most(_MOST_NEGATIVES, "negatives")
        for name in ("batch_edges", "validation_edges"):
            training.require_at_most(_MOST_PAIRS // (1 + training.negatives), name)
        lengths = [
            (self.features, "ages", 4096),
            (self.features, "summary_spans", 64),
            (self.network, "patch_sizes", 16),
            (self.network, "head_widths", 16),
        ]
        for section, name, most in lengths:
            if len(getattr(section, name)) > most:
                raise InputError(f"Setting {name} may list at most {most:,} values.")

    def flat(self) -> dict[str, Any]:
        return asdict(self.features) | asdict(self.network) | asdict(self.training)


def _as_meant(changes: Mapping[str, Any] | None) -> dict[str, Any]:
    """Whoever gives the edges of an epoch means just so many, unless they also say how that grows."""
    changes = dict(changes or {})
    if "epoch_edges" in changes:
        changes.setdefault("epoch_growth", 0.0)
    return changes


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}.") from error
