"""DTFormer for one pair, as plain loops in float64: no index, no batch, no padding mask and no shared work.

It borrows a network's weights and node vectors, and nothing else. Equation numbers are the paper's.
"""

import copy
import math
from collections import namedtuple
from functools import cached_property
from itertools import accumulate, pairwise

import torch
from torch.nn import functional as F

Slot = namedtuple("Slot", "node time sent feature")


def vector(values):
    return torch.tensor(list(values), dtype=torch.float64)


class Past:
    """The edges that a query at one time may see."""

    def __init__(self, log, settings, grid, node_features, time, undirected):
        self.settings, self.grid, self.node_features, self.undirected = (
            settings,
            grid,
            node_features,
            undirected,
        )
        self.now = time if settings.history == "event" else time - (time - grid.origin) % grid.width
        rows = [(t, *(sorted((u, v)) if undirected else (u, v)), x) for u, v, t, x in log]
        self.edges = sorted(row for row in rows if row[0] < self.now)

    def contacts(self, node):
        """Oldest first, with each one's place among the edges."""
        found = []
        for place, (time, src, dst, feature) in enumerate(self.edges):
            if src == node:
                found.append((place, Slot(dst, time, True, feature)))
            if dst == node:
                found.append((place, Slot(src, time, False, feature)))
        return found

    def window(self, node):
        latest = [slot for _, slot in self.contacts(node)][-(self.settings.window - 1) :]
        return [Slot(node, None, None, 0), *(latest[::-1] if self.settings.newest_first else latest)]

    def age(self, time):
        return 0 if time is None else math.ceil((self.now - time) / self.grid.width)

    def column(self, time):
        return 0 if time is None else 1 + sum(self.age(time) > limit for limit in self.settings.ages)

    def octaves(self, time):
        return min(math.log2(1 + (self.now - time) / self.grid.width * 2**20), 32)

    def position(self, time):
        if self.settings.position == "age":
            return min(self.age(time), self.settings.ages[-1] + 1)
        return 0 if time is None else int(self.octaves(time) * 8) + 1

    def features_of(self, node):
        return list(map(float, self.node_features[node])) if node < len(self.node_features) else [0.0, 0.0]

    def occurrence(self, owner, node):
        activity = [slot.time for _, slot in self.contacts(node)]
        pair = [time for time, src, dst, _ in self.edges if {src, dst} == {owner, node}]
        window = [slot.time for slot in self.window(owner)[1:] if slot.node == node]
        kinds = {"activity": [activity], "pair": [pair], "both": [activity, pair], "window": [window]}
        result = []
        for times in kinds[self.settings.occurrence]:
            counts = [0] * (len(self.settings.ages) + 1)
            for time in times:
                counts[self.column(time) - 1] += 1
            result += map(math.log1p, accumulate(counts) if self.settings.cumulative else counts)
        return result

    def counts(self, places):
        spans = [
            max(int(span * self.grid.width), self.grid.resolution) for span in self.settings.summary_spans
        ]
        gaps = [self.now - self.edges[place][0] for place in places]
        return [math.log1p(sum(gap <= span for gap in gaps)) / 2 for span in [*spans, math.inf]]

    def recency(self, places):
        if not places:
            return [0, 0]
        since = len(self.edges) - places[-1]
        return [(32 - self.octaves(self.edges[places[-1]][0])) / 5, (16 - math.log1p(since)) / 5]

    def node_summary(self, node):
        contacts = self.contacts(node)
        every = [place for place, _ in contacts]
        sent, received = ([place for place, slot in contacts if slot.sent == way] for way in (True, False))
        pairs = [edge[1:3] for edge in self.edges]
        novel = [place for place in every if pairs.index(pairs[place]) == place]
        tallies = [every, novel] if self.undirected else [sent, received, novel]
        recency = [
            self.recency(places)[: 2 if self.settings.joint or self.settings.history == "event" else 1]
            for places in [*tallies, every[:1]]
        ]
        parts = [*map(self.counts, tallies), *recency]
        parts += [self.features_of(node)] if "node" in self.settings.channels else []
        return [value for part in parts for value in part]

    def affinity(self, node, vectors):
        stage = sum(time < self.now for time in vectors.until)

        def of(node):
            return (
                vector(
                    vectors.table[stage, vectors.rows[stage, node] if node < len(self.node_features) else 0]
                )
                / 127
            )

        partners = [slot.node for _, slot in self.contacts(node)][::-1][:16]
        means = [
            sum((fading**back * of(partner) for back, partner in enumerate(partners)), 0 * of(node))
            / (sum(fading**back for back in range(len(partners))) or 1)
            for fading in (0.4, 0.9)
        ]
        return torch.stack([of(node), of(node) * vector(vectors.signs[stage]), *means])

    @cached_property
    def steps(self):
        """Every step: the two partners, and the pace."""
        return [
            (earlier.node, later.node, (later.time - earlier.time).bit_length())
            for node in {end for edge in self.edges for end in edge[1:3]}
            for (_, earlier), (_, later) in pairwise(self.contacts(node))
            if later.sent or self.undirected
        ]

    def step_features(self, src, dst):
        if not self.settings.step_partners:
            return []

        def count(earlier, later):
            return sum(step[:2] == (earlier, later) for step in self.steps)

        last = [slot for _, slot in self.contacts(src)][::-1][: self.settings.step_partners]
        result = []
        for slot in last:
            counts = count(slot.node, dst), count(dst, slot.node)
            edges = len(self.contacts(slot.node))
            result += [*map(math.log1p, counts), *(3 * math.sqrt(one / (edges + 1)) for one in counts)]
        result += [0] * 4 * (self.settings.step_partners - len(last))
        if not last:
            return [*result, 0, 0]
        paced = self.steps.count((last[0].node, dst, (self.now - last[0].time).bit_length()))
        return [*result, math.log1p(paced), 3 * math.sqrt(paced / (count(last[0].node, dst) + 1))]

    def pair_summary(self, node, other):
        pair = tuple(sorted((node, other))) if self.undirected else (node, other)
        places = [place for place, edge in enumerate(self.edges) if edge[1:3] == pair]
        since = sum(place > places[-1] for place, _ in self.contacts(node)) if places else math.inf
        flags = [node == other, bool(places), 1 / (1 + math.log1p(since))]
        return [*flags, *self.recency(places), *self.recency(places[:1]), *self.counts(places)]


def intersect(module, past, node, own, other):
    """f(A) for the 2 x ages matrix A of this node's appearances in the two windows."""
    matrix = torch.zeros(2, len(past.settings.ages) + 2, dtype=torch.float64)
    for row, window in enumerate((own, other)):
        for slot in window:
            matrix[row, past.column(slot.time)] += slot.node == node
    if past.settings.intersect == "sum":
        return sum(module.mlp(row.sum()[None]) for row in matrix)
    if past.settings.intersect == "mlp":
        return module.out(F.relu(matrix.flatten() @ module.weight.flatten(0, 1) + module.bias))
    return module.gru(matrix.T.flip(0))[0][-1]


def channels(front, past, own, other):
    """Section 4.1: for each channel that is on, one vector for each slot."""
    rows = {name: [] for name in ("node", "edge", "position", "occurrence", "intersect")}
    for slot in own:
        direction = [{True: 1, False: -1, None: 0}[slot.sent]] * (
            past.settings.direction and not past.undirected
        )
        rows["node"].append(vector(past.features_of(slot.node)))
        rows["edge"].append(vector([*direction, slot.feature]))
        if front.position:
            angles = (front.position.log_frequency.exp() * past.position(slot.time)).tolist()
            waves = [wave(angle) for angle in angles for wave in (math.cos, math.sin)]
            rows["position"].append(vector(waves) / math.sqrt(len(waves)))  # (1)
        if front.occurrence:
            rows["occurrence"].append(
                F.relu(front.occurrence(vector(past.occurrence(own[0].node, slot.node))))
            )
        if front.intersect:
            rows["intersect"].append(intersect(front.intersect, past, slot.node, own, other))
    return {name: torch.stack(slots) for name, slots in rows.items() if name in past.settings.channels}


def tokens(encoder, sequences, channel_width):
    """Section 4.2 and equations 2 and 3: cut into patches, project each channel alone, and concatenate."""
    size, result = encoder.size, []
    for first in range(0, len(next(iter(sequences.values()))), size):
        parts, row = [], 1
        for name, slots in sequences.items():
            patch = slots[first : first + size]
            patch = torch.cat([patch, patch.new_zeros(size - len(patch), patch.shape[1])]).flatten()
            if name == "intersect" and encoder.intersect:
                parts.append(encoder.intersect(patch))
                continue
            columns = slice(len(parts) * channel_width, (len(parts) + 1) * channel_width)
            weight = encoder.channels.weight.unflatten(0, (size, -1))[:, row : row + slots.shape[1], columns]
            parts.append(patch @ weight.flatten(0, 1) + encoder.channels.bias[columns])
            row += slots.shape[1]
        result.append(torch.cat(parts))
    return result


def transformer(blocks, x):
    for block in blocks:
        normed = block.attention_norm(x)
        heads = zip(
            *(f(normed).chunk(block.heads, dim=1) for f in (block.query, block.key, block.value)), strict=True
        )
        x = x + block.out(
            torch.cat([(q @ k.T / math.sqrt(q.shape[1])).softmax(1) @ v for q, k, v in heads], dim=1)
        )
        x = x + block.down(F.gelu(block.up(block.feed_norm(x))))
    return x


def score(network, vectors, settings, past, src, dst):
    """The logit and the two final embeddings."""
    network = copy.deepcopy(network).double()
    joint = settings.features.joint
    windows = past.window(src), past.window(dst)
    others = windows[::-1] if joint else ([], [])
    sequences = [channels(network.front, past, *both) for both in zip(windows, others, strict=True)]
    pooled = [], []
    for encoder in network.encoders.values():
        first, second = (tokens(encoder, sequence, settings.network.channel_width) for sequence in sequences)
        groups = [first + second] if joint else [first, second]
        encoded = torch.cat([transformer(encoder.blocks, torch.stack(group)) for group in groups])  # (4), (5)
        pooled[0].append(encoded[: len(first)].mean(0))  # (6)
        pooled[1].append(encoded[len(first) :].mean(0))

    summaries = bool(settings.features.summary_spans)
    fuse = network.head.fusion if joint else network.fusion.embedding
    final = [
        fuse(torch.cat([*parts, vector(past.node_summary(node) if summaries else [])]))  # (7), (8)
        for parts, node in zip(pooled, (src, dst), strict=True)
    ]

    def link(i, j, first, second):
        pair = vector(past.pair_summary(i, j) + past.pair_summary(j, i) if summaries else [])
        affinity = [past.affinity(node, vectors) for node in (i, j)] if vectors else []
        head = joint_head if joint else split_head
        return head(
            network, settings, (first, second), affinity, pair, vector(past.step_features(i, j))
        ).item()

    logit = link(src, dst, *final)
    if past.undirected:
        logit = (logit + link(dst, src, *final[::-1])) / 2
    return logit, torch.stack(final).numpy()


def joint_head(network, settings, final, affinity, pair, steps):
    products = [3 * (affinity[0] @ affinity[1].T).flatten()] if affinity else []
    product = [final[0] * final[1]] if settings.network.head_product else []
    return network.head.link(torch.cat([*final, pair, *products, steps, *product]))  # (9)


def split_head(network, _, final, affinity, pair, steps):
    def of_each_end(layer):
        """The source takes the first half of a layer's output, and the destination the second."""
        return [layer(embedding).chunk(2)[side] for side, embedding in enumerate(final)]

    fusion, products = network.fusion, []
    if affinity:
        one, other = (
            weights.view(2, 4) @ own
            for weights, own in zip(of_each_end(fusion.mixtures), affinity, strict=True)
        )
        products = [one[0] @ other[0], one[1] @ other[1]]
    factors = torch.mul(*of_each_end(fusion.factors))
    hidden = network.head.first(torch.cat([vector(products), factors, pair, steps])) + sum(
        of_each_end(fusion.share)
    )
    return network.head.rest(F.relu(hidden))
