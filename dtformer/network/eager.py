"""Run the network in PyTorch behind the runtime's own batching."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from dtformer.data.negatives import CandidateLists
from dtformer.network import DTFormer
from dtrt.arrays import Floats, Tensors
from dtrt.backends.nvidia.gpu import device_number
from dtrt.errors import Hint, InputError
from dtrt.features import FeatureBuilder
from dtrt.features.axes import Output
from dtrt.scoring.batches import run_pairs
from dtrt.scoring.threads import default_threads

_CPU_BATCH_BYTES = 32 * 2**20
_GPU_BATCH_BYTES = 2**30


def pick_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    try:
        number = device_number(name)
    except InputError:
        raise InputError(f"There is no device {name!r}. Choose auto, cpu, cuda or cuda:N.") from None
    device = torch.device("cuda") if number is None else torch.device("cuda", number)
    if (number or 0) >= torch.cuda.device_count():
        raise InputError(
            f"PyTorch {torch.__version__} finds no device {device} here.", Hint(" Use {}.", "device", "cpu")
        )
    return device


def to_torch(inputs: Tensors, device: torch.device | str = "cpu") -> dict[str, Tensor]:
    return {name: torch.from_numpy(array).to(device) for name, array in inputs.items()}


class EagerRunner:
    def __init__(self, network: DTFormer) -> None:
        self._network = network.eval()
        self._device = next(network.parameters()).device
        budget = _CPU_BATCH_BYTES if self._device.type == "cpu" else _GPU_BATCH_BYTES
        self.batch_size = max(budget // network.pair_bytes, 1)

    def run(self, inputs: Tensors, output: Output) -> Floats:
        with torch.inference_mode():
            result: Floats = self._network(to_torch(inputs, self._device))[output].cpu().numpy()
        return result


def candidate_logits(network: DTFormer, features: FeatureBuilder, lists: CandidateLists) -> Floats:
    """(edges, candidates)."""
    # Whole batches side by side use the cores better than each small operation split among them.
    with torch_threads(1) as threads:
        logits = run_pairs(
            EagerRunner(network), features, lists.queries(), threads=min(threads, default_threads())
        )
    return logits.reshape(lists.candidates.shape)


@contextmanager
def torch_threads(most: int) -> Iterator[int]:
    """Limit the threads that each operation uses, and give the number that it used before."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(most, before))
    try:
        yield before
    finally:
        torch.set_num_threads(before)
