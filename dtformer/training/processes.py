"""The processes that train one model together under torchrun. Without it, there is just one."""

import gc
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed, nn

from dtrt.errors import Hint, InputError


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that reports and writes."""
        return self.rank == 0

    def share(self, count: int) -> tuple[slice, float]:
        """This process's rows, and their part of the whole. With too few to go round, it gets one that weighs 0."""
        start, stop = (count * rank // self.size for rank in (self.rank, self.rank + 1))
        return slice(start, max(stop, start + 1)), (stop - start) / count

    def total(self, value: float) -> float:
        if self.size == 1:
            return value
        summed = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.all_reduce(summed)
        return summed.item()

    def from_leader(self, content: bytes) -> bytes:
        if self.size == 1:
            return content
        size = int(self.total(len(content) * self.leads))
        shared = torch.frombuffer(bytearray(content if self.leads else size) + b"\0", dtype=torch.uint8).to(
            self.device
        )
        distributed.broadcast(shared, 0)
        return shared[:size].cpu().numpy().tobytes()

    def require_same(self, fingerprint: str) -> None:
        if self.total(self.from_leader(fingerprint.encode()) != fingerprint.encode()):
            raise InputError("The processes were given different edges or settings. Give each the same.")

    def parallel(self, network: nn.Module) -> nn.Module:
        if self.size == 1:
            return network
        # Steps that leave the encoders out leave their weights unused.
        return nn.parallel.DistributedDataParallel(
            network, find_unused_parameters=True, broadcast_buffers=False
        )

    def holding_back(self, network: nn.Module, more_to_come: bool) -> AbstractContextManager[None]:
        """While there is more to come, gradients add up here and are not yet shared."""
        shared = isinstance(network, nn.parallel.DistributedDataParallel)
        return network.no_sync() if shared and more_to_come else nullcontext()  # type: ignore[operator]


@contextmanager
def join_processes(device: torch.device) -> Iterator[Processes]:
    if "TORCHELASTIC_RUN_ID" not in os.environ or int(os.environ["WORLD_SIZE"]) == 1:
        yield Processes(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) if device.index is None else device.index)
        if device.index >= torch.cuda.device_count():
            raise InputError(
                "There are more processes than GPUs here. Start fewer",
                Hint(", or use {}", "device", "cpu"),
                ".",
            )
        torch.cuda.set_device(device)
    ours = not distributed.is_initialized()
    if ours:
        store, rank, size = next(distributed.rendezvous("env://"))  # type: ignore[attr-defined]
        if device.type == "cuda":
            _claim_gpu(store, rank, device)
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, store=store, rank=rank, world_size=size)
    try:
        yield Processes(device, distributed.get_rank(), distributed.get_world_size())
        # The group's threads must have let go of their tensors, and nothing may keep the group alive, or one of
        # them can abort the process as Python exits.
        distributed.barrier()
        gc.collect()
    except BaseException:
        # Destroying an NCCL group waits for the others. Once this process has gone, torchrun stops them.
        if ours and device.type != "cuda":
            distributed.destroy_process_group()
        raise
    if ours:
        distributed.destroy_process_group()


def _claim_gpu(store: Any, rank: int, device: torch.device) -> None:
    """NCCL cannot put two processes on one GPU, and would say so only at their first exchange."""
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")  # The store outlasts a restart.
    key = f"dtformer-gpu/{attempt}/{torch.cuda.get_device_properties(device).uuid}"
    owner = int(store.compare_set(key, "", str(rank)))
    if owner != rank:
        raise InputError(
            f"Processes {owner} and {rank} were both given {device}.",
            Hint(
                " Pass {}, so that each takes its own, and choose the GPUs with CUDA_VISIBLE_DEVICES.",
                "device",
                "cuda",
            ),
        )
