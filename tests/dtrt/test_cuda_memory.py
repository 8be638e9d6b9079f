"""Streams, buffers and graphs, on a real GPU if there is one."""

import numpy as np
import pytest

from dtrt.backends.cuda_memory import Buffer, Stream
from dtrt.errors import UnavailableError


@pytest.fixture(params=["real", "double"])
def stream(request):
    if request.param == "double":
        request.getfixturevalue("gpu")
    try:
        return Stream()
    except UnavailableError as error:
        pytest.skip(str(error))


def test_a_captured_round_trip_carries_what_is_in_the_buffer_at_each_replay(stream):
    sent, device, received = Buffer(stream, pinned=True), Buffer(stream), Buffer(stream, pinned=True)
    for buffer in (sent, device, received):
        buffer.reserve(10)
        buffer.reserve(4000)

    def round_trip():
        stream.upload(device.address, sent.address, 4000)
        stream.download(received.address, device.address, 4000)

    replay = stream.captured(round_trip)
    for values in np.random.default_rng(0).random((3, 1000), np.float32):
        sent.view(0, values.shape, values.dtype)[:] = values
        replay()
        stream.wait()
        np.testing.assert_array_equal(received.view(0, values.shape, values.dtype), values)
