"""The fastest neural peer: TGM's DyGFormer at the paper's size, with its own neighbour sampler."""

import numpy as np
import torch
from tgm import DGraph
from tgm.data import DGData, DGDataLoader
from tgm.hooks import RecencyNeighborHook
from tgm.nn import DyGFormer, LinkPredictor

from dtrt.arrays import Floats, Ints

WINDOW, PATCH, BATCH = 32, 2, 200


class Peer:
    """Its weights are random, which costs the same time as trained ones."""

    def __init__(self, ends: Ints, seconds: Ints) -> None:
        nodes, self._now = int(ends.max()) + 1, int(seconds[-1] - seconds[0]) + 1
        edges = torch.tensor(ends, dtype=torch.int32)
        self._graph = DGraph(
            DGData.from_raw(torch.tensor(seconds - seconds[0]), edges, torch.zeros(len(ends), 1))
        )
        self._sampler = RecencyNeighborHook(nodes, [WINDOW - 1], ["edge_src", "edge_dst"], ["edge_time"] * 2)
        for batch in DGDataLoader(self._graph, batch_size=2000):
            self._sampler(self._graph, batch)
        self._features = torch.zeros(nodes, 1)
        self._encoder = DyGFormer(1, 1, 100, 50, patch_size=PATCH, max_input_sequence_length=WINDOW).eval()
        self._head = LinkPredictor(172, hidden_dim=172).eval()

    @torch.inference_mode()
    def score(self, src: Ints, dst: Ints) -> Floats:
        scores = []
        for ends in torch.tensor(np.stack([src, dst]), dtype=torch.int32).split(BATCH, dim=1):
            now = torch.full((ends.shape[1],), self._now)
            # Calling the hook itself would add the pairs to its history.
            sampled = self._sampler._get_recency_neighbors(ends.flatten(), now.repeat(2), WINDOW - 1)
            scores.append(self._head(*self._encoder(self._features, ends, now, *sampled)).sigmoid())
        return torch.cat(scores).numpy()
