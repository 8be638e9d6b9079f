"""Listen, serve, and stop cleanly."""

import gc
import logging
import signal
import socket
from typing import Any

import uvicorn

from dtrt.errors import InputError
from dtrt.scorer import Scorer
from dtrt.serving import limits
from dtrt.serving.app import create_app
from dtrt.serving.connections import connection_class
from dtrt.serving.guard import is_loopback
from dtrt.terminal import stop_signals

# uvloop accepts one connection from each listener in a pass, and under load a pass is slow.
_LISTENERS = 32
_log = logging.getLogger(__name__)


def serve(scorer: Scorer, host: str, port: int, token: str | None, **options: Any) -> None:
    """Return after SIGINT, SIGTERM or SIGHUP, once the requests in progress have their replies."""
    if token is not None and not token.strip():
        raise InputError("The token is empty. Set DTRT_TOKEN to a long random text, or unset it.")
    if token is None and not is_loopback(host):
        raise InputError(
            f"Listening on {host or 'every address'} needs a token. Set DTRT_TOKEN to a long random text."
        )
    app = create_app(scorer, token=token and token.strip(), **options)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Pass --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            http=connection_class(),
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=limits.GRACE_SECONDS,
        )
    )
    # Uvicorn stops gently, and then passes the signal on to the handler before its own.
    for number in (signal.SIGINT, *stop_signals()):
        signal.signal(number, server.handle_exit)
    _log.info(
        "Serving on http://%s:%d with backend %s.",
        f"[{host}]" if ":" in host else host,
        listener.getsockname()[1],
        scorer.backend,
    )
    gc.freeze()  # Or each full collection would walk every id and module, while requests wait.
    with listener, scorer:
        server.run([listener.dup() for _ in range(_LISTENERS)])
    _log.info("Stopped.")
