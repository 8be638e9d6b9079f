"""A Scorer behind HTTP. This needs the `serve` extra."""

from dtrt.extras import require

for _module in ("fastapi", "httptools", "prometheus_client", "uvicorn"):
    require(_module, "serve")
