"""The usual names of columns."""

import re
from collections.abc import Sequence
from functools import lru_cache

ROLES = ("src", "dst", "time")

# Names that say which end they are, whatever they are paired with.
_SOURCES = "src source from sender origin orig caller payer follower citing"
_TARGETS = "dst dest destination target tgt to receiver recipient callee payee followee followed cited"
# Names that mean an end only beside their partner.
_PAIRS = [
    pair.split(":")
    for pairs in (
        "u:v u:i i:j node1:node2 nodea:nodeb id1:id2 user1:user2 usera:userb subject:object head:tail",
        "hometeam:awayteam home:away startnode:endnode startid:endid startstation:endstation a:b",
    )
    for pair in pairs.split()
]
_USERS = "user customer client visitor reviewer member buyer uid student"
_ITEMS = "item movie product book song track artist video article page business merchant asin iid course game"
_TIMES = "time timestamp ts t datetime unixtime epoch createdat created createdutc eventtime when"
_COARSE_TIMES = "date day snapshot step timestep period week month year"
_WEIGHTS = "weight rating score amount value count label sign price w"
_FILLERS = "id ids node name idx index key user account address"


@lru_cache(maxsize=1 << 14)
def words(name: str) -> list[str]:
    """The words of "FromNodeId", "from_node_id" and the like."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def key(name: str) -> str:
    return "".join(words(name))


def _having(names: Sequence[str], vocabulary: str, *, loose: bool = False) -> list[int]:
    """Columns called by one of these words, with fillers such as "id", or (loose) with any other word."""
    wanted = vocabulary.split()
    if loose:
        return [column for column, name in enumerate(names) if set(words(name)) & set(wanted)]
    return [column for column, name in enumerate(names) if any(_is_called(key(name), one) for one in wanted)]


def _is_called(text: str, word: str) -> bool:
    fillers = _FILLERS.replace(" ", "|")
    # Compiling a pattern for every word would take a tenth of a short command.
    return word in text and bool(re.fullmatch(f"({fillers})?{word}({fillers})*", text))


def end_candidates(names: Sequence[str]) -> tuple[list[int], list[int]]:
    """The columns that could be the source and the destination, from the surest names that give both."""
    measures = _having(names, f"{_TIMES} {_COARSE_TIMES} {_WEIGHTS}", loose=True)
    ids = ["" if column in measures else name for column, name in enumerate(names)]  # Not "from_date".
    tiers = [
        (_having(names, _SOURCES), _having(names, _TARGETS)),
        (_having(names, _USERS), _having(names, _ITEMS)),
        *((_having(names, first), _having(names, second)) for first, second in _PAIRS),
        (_having(ids, _SOURCES, loose=True), _having(ids, _TARGETS, loose=True)),
        (_having(names, f"{_SOURCES} {_USERS}"), _having(names, f"{_TARGETS} {_ITEMS}")),
    ]
    both = [tier for tier in tiers if all(tier) and tier[0] != tier[1]]
    if both[:2] == tiers[:2]:  # "user,item,source,target" could be either graph.
        return tiers[0][0] + tiers[1][0], tiers[0][1] + tiers[1][1]
    return both[0] if both else tiers[-1]


def id_candidates(names: Sequence[str], side: int, trained: str) -> list[int]:
    """The columns that could list sources (0) or destinations (1), where training's were called `trained`."""
    own = (f"{_SOURCES} {_USERS} sources users", f"{_TARGETS} {_ITEMS} candidate candidates items")[side]
    return (
        [column for column, name in enumerate(names) if key(name) == key(trained) != ""]
        or _having(names, own)
        or _having(names, f"id ids node nodes name account {_SOURCES} {_USERS} {_TARGETS} {_ITEMS}")
    )


def time_candidates(names: Sequence[str]) -> list[int]:
    keys = [re.sub(r"(?<=..)(ms|us|ns|utc)$", "", key(name)) for name in names]
    exact = [i for i, name in enumerate(names) if {key(name), keys[i]} & set(_TIMES.split())]
    dates = [i for i, text in enumerate(keys) if text == "date"]
    coarse = [i for i, text in enumerate(keys) if text.removesuffix("id") in _COARSE_TIMES.split()]
    return sorted(exact + dates) or coarse or _having(names, "timestamp datetime date ts", loose=True)


def implies_bipartite(src: str, dst: str) -> bool:
    return any(_having([user], _USERS) and _having([item], _ITEMS) for user, item in ((src, dst), (dst, src)))


def is_weight(name: str) -> bool:
    return bool(_having([name], _WEIGHTS, loose=True))


def names_columns(cells: Sequence[str]) -> bool:
    """Whether a row holds the usual names of both ends."""
    return all(end_candidates(cells))


def same_kind(one: str, other: str) -> bool:
    """Whether two columns name the same side of a bipartite graph, as "movie_id" and "item" do."""
    return key(one) == key(other) != "" or any(
        len(_having([one, other], side)) == 2 for side in (_USERS, _ITEMS)
    )
