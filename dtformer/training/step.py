"""One step of training."""

import copy
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dtformer.data.dataset import Dataset
from dtformer.data.negatives import CandidateLists, Negatives
from dtformer.network import DTFormer
from dtformer.network.eager import to_torch
from dtformer.settings import Settings, TrainingSettings
from dtformer.training.processes import Processes
from dtrt.arrays import Ints
from dtrt.history import Views

_CPU_PART_BYTES, _GPU_PART_BYTES = 32 * 2**20, 2**30


class Trainer:
    """A network, its optimiser, and the running average of its weights that is validated and kept."""

    def __init__(self, data: Dataset, settings: Settings, processes: Processes) -> None:
        self._data, self._settings, self._processes = data, settings.training, processes
        self._network = DTFormer(settings, data.features).to(processes.device)
        steps = math.ceil(self._settings.epoch_size(len(data.training)) / self._settings.batch_edges)
        self._most_steps = self._settings.epochs * steps
        self._drops = settings.network.dropout > 0
        self.averaged, self.best = (_frozen_copy(self._network) for _ in range(2))
        self._parallel = processes.parallel(self._network)
        self._weights, self._averages = list(self._network.parameters()), list(self.averaged.parameters())
        self._optimiser = torch.optim.AdamW(
            self._weights, self._settings.learning_rate, weight_decay=self._settings.weight_decay, fused=True
        )
        self._negatives = Negatives(
            data,
            data.training,
            self._settings.negatives,
            self._settings.hard_negatives,
            self._settings.growing_pool,
        )

    def step(self, number: int, positions: Ints) -> float:
        """Learn from these edges, and give this process's part of their mean loss.

        Every process draws the whole batch and works on its share, so any number of them take the same step.
        """
        settings, device = self._settings, self._processes.device
        rows, weight = self._processes.share(len(positions))
        rng = np.random.default_rng([settings.seed, 5, number])
        lists = self._negatives.draw(positions, rng, settings.shift_grid).only(rows)
        if self._drops:  # So that a checkpoint needs no process's random state.
            torch.manual_seed(
                np.random.SeedSequence([settings.seed, number, self._processes.rank]).generate_state(1)[0]
            )
        self._optimiser.zero_grad()
        # Steps that leave the encoders out are several times cheaper, and stop the head from leaning on them.
        with_encoders = number % (1 + settings.head_steps) == 0
        parts = self._parts(lists)
        total = 0.0
        for part in parts:
            inputs = self._data.features.build(part.queries(), windows=with_encoders)
            with self._processes.holding_back(self._parallel, part is not parts[-1]):
                with torch.autocast(device.type, torch.bfloat16, enabled=settings.mixed_precision):
                    outputs = self._parallel(to_torch(inputs, device))
                boost = torch.as_tensor(part.log_boost, device=device)
                share = weight * len(part.src) / len(lists.src)
                loss = objective = (
                    candidate_loss(outputs["logits"].float().view_as(boost) - boost, settings) * share
                )
                if "retrieval" in outputs:
                    retrieval = _ranking_loss(outputs["retrieval"].float().view_as(boost) - boost)
                    objective = loss + settings.retrieval_loss * retrieval * share
                (objective * self._processes.size).backward()  # type: ignore[no-untyped-call]
            total += loss.item()
        if settings.annealing:
            self._optimiser.param_groups[0]["lr"] = settings.learning_rate * (1 - number / self._most_steps)
        self._optimiser.step()
        # The average starts short, or a brief run would mostly keep its random start.
        kept = min(settings.averaging, (number + 1) / (number + 10))
        with torch.no_grad():
            torch._foreach_lerp_(self._averages, self._weights, 1 - kept)  # type: ignore[arg-type]
        return total

    def _parts(self, lists: CandidateLists) -> list[CandidateLists]:
        """A large batch in pieces whose gradients add up. Each stays in cache, and has windows of like length."""
        budget = _CPU_PART_BYTES if self._processes.device.type == "cpu" else _GPU_PART_BYTES
        count = min(-(-lists.candidates.size * self._network.pair_bytes // budget), len(lists.src))
        if count == 1:
            return [lists]
        views = Views.of(self._data.features.history, lists.queries())
        order = views.count[views.pairs].reshape(len(lists.src), -1).max(axis=1).argsort(kind="stable")
        return [lists.only(rows) for rows in np.array_split(order, count)]

    def tensors(self) -> dict[str, Tensor]:
        groups = self._weights_by_name() | {
            str(at): own for at, own in self._optimiser.state_dict()["state"].items()
        }
        return {
            f"{group}/{name}": tensor.cpu().clone()
            for group, own in groups.items()
            for name, tensor in own.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        weights = self._weights_by_name()
        moments: dict[int, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, name = key.split("/")
            if group in weights:
                weights[group][name].copy_(tensor)
            else:
                moments.setdefault(int(group), {})[name] = tensor
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

    def _weights_by_name(self) -> dict[str, dict[str, Tensor]]:
        networks = {"network": self._network, "averaged": self.averaged, "best": self.best}
        return {name: network.state_dict() for name, network in networks.items()}


def _frozen_copy(network: DTFormer) -> DTFormer:
    frozen = copy.deepcopy(network).requires_grad_(False)
    for module in frozen.modules():
        if isinstance(module, torch.nn.GRU):
            module.flatten_parameters()  # A copy loses the one block of memory that cuDNN wants.
    return frozen


def candidate_loss(logits: Tensor, settings: TrainingSettings) -> Tensor:
    """On (edges, candidates) logits with the real edge first: equation 10, plus a softmax over each row."""
    odds = logits - math.log(logits.shape[1] - 1)
    pointwise = (F.softplus(-odds[:, 0]) + F.softplus(odds[:, 1:]).sum(dim=1)).mean() / 2
    return pointwise + settings.ranking_loss * _ranking_loss(logits)


def _ranking_loss(logits: Tensor) -> Tensor:
    return -logits.log_softmax(dim=1)[:, 0].mean()
