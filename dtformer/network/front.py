"""Encode each slot's five channels (the paper's section 4.1)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dtformer.network.intersect import GruIntersect, MlpIntersect, SumIntersect
from dtformer.network.ops import Linear, gather
from dtformer.settings import Settings
from dtrt.features.windows import column_count, position_count


class Position(nn.Module):
    """Equation 1: cos and sin of a slot's age, at learned frequencies."""

    steps: Tensor

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        # Learning the logarithm moves slow and fast frequencies at the same relative pace.
        self.log_frequency = nn.Parameter(torch.linspace(-1, -6, width // 2))
        self.register_buffer("steps", torch.arange(float(count)).unsqueeze(1), persistent=False)

    def forward(self, positions: Tensor, present: Tensor) -> Tensor:
        angles = self.steps * self.log_frequency.exp()
        table = torch.stack([angles.cos(), angles.sin()], dim=2).flatten(1)
        return gather(F.pad(table * table.shape[1] ** -0.5, (0, 0, 1, 0)), positions + present.int())


class Front(nn.Module):
    """Gives `slots` (views, slots, width), which does not depend on the pair, and for joint encoders `intersect`."""

    def __init__(self, settings: Settings, widths: dict[str, int]) -> None:
        super().__init__()
        features, network = settings.features, settings.network
        self.widths: dict[str, int] = {
            name: widths.get(name, 0) for name in ("node", "edge") if name in features.channels
        }
        """Each per-view channel's share of `slots`, in order. It is 0 where the data has no such features."""
        self.joint = features.joint
        self.position = self.occurrence = None
        self.intersect: nn.Module | None = None
        if "position" in features.channels:
            self.position = Position(network.position_width, position_count(features))
            self.widths["position"] = network.position_width
        if "occurrence" in features.channels:
            self.occurrence = Linear(widths["occurrence"], network.occurrence_width)
            self.widths["occurrence"] = network.occurrence_width
        if "intersect" in features.channels:
            if features.intersect == "sum":
                self.intersect = SumIntersect(network.intersect_width, features.window)
            else:
                mode = MlpIntersect if features.intersect == "mlp" else GruIntersect
                self.intersect = mode(network.intersect_width, column_count(features))
            if not self.joint:
                self.widths["intersect"] = network.intersect_width

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        present = inputs["present"].unsqueeze(2)
        parts = [inputs[name] for name in ("node", "edge") if name in inputs]
        if self.position:
            parts.append(self.position(inputs["positions"], inputs["present"]))
        if self.occurrence:
            parts.append(F.relu(self.occurrence(inputs["occurrence"])) * present)
        if self.intersect and not self.joint:
            parts.append(self.intersect(inputs, None).squeeze(1))
        # Each part is zero in padding, like the slots that patching appends. The first says which slots are real.
        outputs = {"slots": torch.cat([present, *parts], dim=2)}
        if self.intersect and self.joint:
            outputs["intersect"] = self.intersect(inputs, inputs["pairs"])
        return outputs
