"""Small logs and untrained networks, for tests that need no learning."""

import hashlib
from dataclasses import replace
from unittest import mock

import numpy as np
import torch
from hypothesis import strategies as st

from dtformer import api
from dtformer.data.spectral import fit_vectors
from dtformer.network import DTFormer
from dtformer.network.eager import EagerRunner
from dtformer.settings import Settings
from dtrt.features import FeatureBuilder
from dtrt.features.grid import Grid
from dtrt.history import Edges, History
from dtrt.scoring.batches import run_pairs
from dtrt.storage.folder import Folder

QUICK = {"epochs": 1, "test_edges": 20, "validation_edges": 200, "device": "cpu"}
BRIEF = QUICK | {"epoch_edges": 64, "overwrite": True}
NODES = 8
GRID = Grid(origin=0, width=10, resolution=1)
STAGES = np.array([19, 20, 55])
NODE_FEATURES = np.random.default_rng(0).normal(size=(NODES, 2)).astype(np.float32)
NARROW = {
    "channel_width": 4,
    "position_width": 6,
    "occurrence_width": 5,
    "intersect_width": 3,
    "embedding_width": 7,
}

# Edges are (source, destination, time, feature). Queries may name two nodes that no log has.
edges = st.tuples(
    st.integers(0, NODES - 1), st.integers(0, NODES - 1), st.integers(0, 90), st.integers(-2, 2)
)
logs = st.lists(edges, min_size=1, max_size=50)
queries = st.tuples(st.integers(0, NODES + 1), st.integers(0, NODES + 1), st.integers(-5, 130))


@st.composite
def any_settings(draw):
    changes = {
        "history": st.sampled_from(["snapshot", "event"]),
        "intersect": st.sampled_from(["sum", "mlp", "gru"]),
        "occurrence": st.sampled_from(["activity", "pair", "both", "window"]),
        "joint": st.booleans(),
        "step_partners": st.sampled_from([0, 1, 4]),
        "window": st.integers(2, 12),
        "patch_sizes": st.lists(st.integers(1, 5), min_size=1, max_size=3, unique=True),
        "ages": st.sampled_from([(1, 2, 3, 4, 5, 6), (1, 4)]),
        "channels": st.just(Settings.of().features.channels)
        | st.lists(st.sampled_from(Settings.of().features.channels), min_size=1, unique=True),
    }
    return Settings.of(
        draw(st.sampled_from(["default", "paper"])), NARROW | draw(st.fixed_dictionaries(changes))
    )


def builder(log, settings, undirected=False, grid=GRID):
    table = np.array(log, np.int64)
    features = table[:, 3:].astype(np.float32)
    history = History.build(Edges(table[:, :2], table[:, 2], features), NODE_FEATURES, undirected=undirected)
    width = settings.features.affinity_width
    vectors = fit_vectors(history, width, grid.origin + STAGES) if width else None
    return FeatureBuilder(history, grid, settings.features, vectors)


def random_network(settings, features):
    torch.manual_seed(0)
    network = DTFormer(settings, features).eval().requires_grad_(False)
    for weight in network.parameters():  # Norms start as the identity, which would hide a misplaced one.
        weight += torch.randn_like(weight) * 0.05
    return network


def logits(network, features, pairs, batch_size=None, threads=1):
    table, runner = np.array(pairs, np.int64), EagerRunner(network)
    runner.batch_size = batch_size or runner.batch_size
    return run_pairs(runner, features, features.queries(table[:, :2], table[:, 2]), threads=threads)


def fingerprint(folder):
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in folder.iterdir()}


def timeless(folder):
    """A folder's manifest, without the time when its training finished."""
    manifest = Folder.open(folder).manifest
    return replace(manifest, training=manifest.training | {"finished": None})


def without_graphs():
    """For tests of training alone. Their folders are as older versions left them before an export."""
    return mock.patch.object(api, "traced", return_value=({}, {}))
