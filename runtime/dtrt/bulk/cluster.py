"""Join the Ray cluster that the user named, or start one that talks to nothing outside this machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from dtrt.errors import Hint, InputError
from dtrt.extras import require

_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def ray_cluster(address: str | None) -> Iterator[Any]:
    """The `ray` module, connected."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray = require("ray", "ray")
    context = require("ray.data", "ray").DataContext.get_current()
    if ray.is_initialized():  # The caller's own, with the caller's settings.
        yield ray
        return
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    if address in (None, "", "local"):
        _start(ray)
    else:
        try:
            ray.init(address, **_QUIET)
        except ConnectionError as error:
            raise InputError(
                f"No Ray cluster answers at {address}.", Hint(" Check {}.", "address")
            ) from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _start(ray: Any) -> None:
    # Ray would listen on every address, and run any code sent there. This is its one switch for loopback.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    # With no dashboard, Ray's API server only reports usage. Even with that off, it asks the clouds' metadata
    # addresses where it is. No option leaves it out. If Ray renames the method, this fails before anything starts.
    with mock.patch.object(ray._private.node.Node, "start_api_server"):
        ray.init(
            "local",
            include_dashboard=False,
            object_store_memory=2**27,
            resources={"TPU": 0},  # On finding one, Ray would ask Google's metadata server about it.
            **_QUIET,
        )
