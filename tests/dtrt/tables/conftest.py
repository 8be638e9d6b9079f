import pytest

from dtrt.tables import ReadOptions
from dtrt.tables.readers.log import read_log


@pytest.fixture
def save(tmp_path):
    def save(content, name="edges.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    """Read text or bytes as a log."""
    return lambda content, **options: read_log(save(content), ReadOptions(**options))


@pytest.fixture
def edges():
    """A log's rows, as they would be shown."""

    def edges(log):
        rows = zip(log.ends.tolist(), log.times.tolist(), strict=True)
        return [(log.nodes.ids[src], log.nodes.ids[dst], log.clock.show(tick)) for (src, dst), tick in rows]

    return edges
