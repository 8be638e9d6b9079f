"""The network of a model folder, in PyTorch."""

import os

import safetensors.torch

from dtformer.network.eager import EagerRunner
from dtformer.network.model import DTFormer
from dtformer.settings import Settings
from dtrt import Scorer
from dtrt.backends import Backend
from dtrt.storage.folder import WEIGHTS, Folder
from dtrt.storage.state import ModelState


def load_network(folder: Folder, state: ModelState) -> DTFormer:
    network = DTFormer(Settings.saved(folder.manifest.settings), state.features)
    network.load_state_dict(safetensors.torch.load(folder.read(WEIGHTS)))
    return network.eval().requires_grad_(False)


def eager_scorer(model: str | os.PathLike[str], device: str, threads: int) -> Scorer:
    """A Scorer that runs the network in PyTorch, to compare the backends with."""

    def backend(folder: Folder) -> Backend:
        return Backend("pytorch", EagerRunner(load_network(folder, ModelState.load(folder)).to(device)))

    return Scorer(model, backend, threads)
