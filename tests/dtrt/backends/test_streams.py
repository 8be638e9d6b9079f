"""Streams, buffers and graphs, on a real GPU if there is one."""

import numpy as np
import pytest

from dtrt.backends.nvidia.gpu import Gpu
from dtrt.backends.nvidia.streams import Stream
from dtrt.errors import BackendError, UnavailableError


@pytest.fixture(params=["real", "double"])
def stream(request):
    if request.param == "double":
        request.getfixturevalue("gpu")
    try:
        gpu = Gpu(None, "cuda")
    except UnavailableError as error:
        pytest.skip(str(error))
    with gpu.current():
        yield (stream := Stream(gpu))
        stream.close()


def test_bytes_go_to_the_device_and_come_back(stream):
    sent, device, received = stream.pin(4000), stream.allocate(4000), stream.pin(4000)
    for values in np.random.default_rng(0).integers(256, size=(3, 4000)):
        sent[:] = values
        stream.upload(device, sent)
        stream.download(received, device)
        stream.wait()
        np.testing.assert_array_equal(received, values)


def test_work_that_reads_the_hosts_memory_is_not_replayed(stream):
    sent, device = stream.pin(4000), stream.allocate(4000)
    with pytest.raises(BackendError, match="works on the host"):
        stream.capture(lambda: stream.upload(device, sent))
    stream.upload(device, sent)
    stream.wait()
