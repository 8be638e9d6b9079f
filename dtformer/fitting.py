"""The training loop."""

import copy
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from dtformer.dataset import Dataset, sample
from dtformer.eager import contest_logits, to_torch, torch_threads
from dtformer.negatives import Negatives
from dtformer.network import DTFormer
from dtformer.progress import progress_bar
from dtformer.settings import Settings, TrainingSettings
from dtrt.arrays import Ints
from dtrt.errors import InputError

_BYTES_PER_THREAD = 2**24


def fit(
    data: Dataset, settings: Settings, device: torch.device, progress: bool
) -> tuple[DTFormer, list[dict[str, float]]]:
    """The network with the weights that did best on validation edges, and each epoch's losses."""
    training = settings.training
    rng = np.random.default_rng([training.seed, 0])
    validation = Negatives(data, data.validation, training.negatives, training.hard_negatives).draw(
        sample(data.validation, training.validation_edges, rng), rng
    )
    curve: list[dict[str, float]] = []
    with _reproducible(training.seed, device):
        trainer = Trainer(data, settings, device)
        best, best_epoch, best_loss = trainer.averaged, 0, math.inf
        began = time.monotonic()
        for epoch in range(1, training.epochs + 1):
            positions = _epoch_positions(data.training, training, rng)
            with progress_bar(f"Epoch {epoch}", len(positions), progress) as bar:
                training_loss = trainer.epoch(positions, rng, bar.update)
                logits = contest_logits(trainer.averaged, data.features, validation)
                loss = contest_loss(torch.from_numpy(logits - validation.log_boost), training).item()
                bar.set_postfix_str(f"loss {training_loss:.4f}, validation {loss:.4f}", refresh=False)
            if not math.isfinite(loss + training_loss):
                raise InputError(f"Training diverged in epoch {epoch}. Lower the learning_rate setting.")
            curve.append({"training_loss": training_loss, "validation_loss": loss})
            if loss < best_loss:
                best, best_epoch, best_loss = copy.deepcopy(trainer.averaged), epoch, loss
            next_ends = (time.monotonic() - began) / 60 * (epoch + 1) / epoch
            if epoch - best_epoch >= training.patience or 0 < training.minutes < next_ends:
                break
    return best.eval(), curve


class Trainer:
    """A network, its optimiser, and the running average of its weights that is validated and kept."""

    def __init__(self, data: Dataset, settings: Settings, device: torch.device) -> None:
        self._data, self._settings, self._device = data, settings.training, device
        self._network = DTFormer(settings, data.features).to(device)
        self.averaged = copy.deepcopy(self._network).requires_grad_(False)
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
        self._steps = 0

    def epoch(self, positions: Ints, rng: np.random.Generator, advance: Callable[[int], object]) -> float:
        """Train on these edges, and give the mean loss."""
        size, total = self._settings.batch_edges, 0.0
        batch_bytes = size * (1 + self._settings.negatives) * self._network.pair_bytes
        # Splitting small operations among threads gains nothing, and loses much on a busy machine.
        with torch_threads(max(batch_bytes // _BYTES_PER_THREAD, 1)):
            for first in range(0, len(positions), size):
                batch = positions[first : first + size]
                total += self.step(batch, rng) * len(batch)
                advance(len(batch))
        return total / len(positions)

    def step(self, positions: Ints, rng: np.random.Generator) -> float:
        contest = self._negatives.draw(positions, rng, self._settings.shift_grid)
        # Steps that leave the encoders out are several times cheaper, and stop the head from leaning on them.
        windows = self._steps % (1 + self._settings.head_steps) == 0
        inputs = self._data.features.build(*contest.pairs(), windows=windows)
        logits = self._network(to_torch(inputs, self._device))["logits"]
        boost = torch.as_tensor(contest.log_boost, device=self._device)
        loss = contest_loss(logits.view_as(boost) - boost, self._settings)
        self._optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self._optimiser.step()
        self._steps += 1
        # The average starts short, or a brief run would mostly keep its random start.
        kept = min(self._settings.averaging, self._steps / (self._steps + 9))
        with torch.no_grad():
            for average, weight in zip(self._averages, self._weights, strict=True):
                average.lerp_(weight, 1 - kept)
        return loss.item()


def contest_loss(logits: Tensor, settings: TrainingSettings) -> Tensor:
    """On (edges, candidates) logits with the real edge first: equation 10, plus a softmax over each row."""
    odds = logits - math.log(logits.shape[1] - 1)
    pointwise = (F.softplus(-odds[:, 0]) + F.softplus(odds[:, 1:]).sum(dim=1)).mean() / 2
    return pointwise - settings.ranking_loss * logits.log_softmax(dim=1)[:, 0].mean()


def _epoch_positions(split: range, settings: TrainingSettings, rng: np.random.Generator) -> Ints:
    """Distinct training edges in random order, an edge's chance growing as position ** recent_bias."""
    if not 0 < settings.epoch_edges < len(split):
        return rng.permutation(len(split))
    arrivals = np.log(rng.exponential(size=len(split))) - settings.recent_bias * np.log(
        np.arange(1, len(split) + 1)
    )
    return rng.permutation(np.sort(arrivals.argpartition(settings.epoch_edges)[: settings.epoch_edges]))


@contextmanager
def _reproducible(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch, and leave the caller's random state and flags as they were."""
    on_gpu = device.type == "cuda"
    deterministic = torch.are_deterministic_algorithms_enabled()
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.manual_seed(seed)
        if on_gpu:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        try:
            yield
        finally:
            if on_gpu:
                torch.use_deterministic_algorithms(deterministic)
