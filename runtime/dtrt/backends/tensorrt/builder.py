"""A script that builds TensorRT engines: the flavour is its argument, and its jobs are JSON on standard input."""

import json
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


def error_logger(trt: Any, report: Callable[[str], None]) -> Any:
    """A logger that prints nothing, and reports errors."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR):
                report(message)

    return Logger()


def build(trt: Any, jobs: list[dict[str, Any]]) -> None:
    errors: list[str] = []

    def check(succeeded: bool, step: str) -> None:
        if not succeeded:
            sys.exit(" ".join(f"{step} failed: {errors[-1] if errors else 'no reason was given'}".split()))

    logger = error_logger(trt, errors.append)
    try:
        builder = trt.Builder(logger)
    except TypeError:  # How the bindings report that the library gave them no builder.
        check(False, "starting the builder")
    for job in jobs:
        name = Path(job["onnx"]).name
        # Strong typing takes each tensor's precision from the graph. Newer versions know nothing else.
        strong = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
        network = builder.create_network(0 if strong is None else 1 << int(strong))
        parser = trt.OnnxParser(network, logger)
        parsed = parser.parse(Path(job["onnx"]).read_bytes())
        errors.extend(str(parser.get_error(index)) for index in range(parser.num_errors))
        check(parsed, f"parsing {name}")

        config = builder.create_builder_config()
        if hasattr(trt.BuilderFlag, "TF32"):
            config.clear_flag(trt.BuilderFlag.TF32)  # On by default, and too coarse for the tolerance.
        if hasattr(trt.BuilderFlag, "REQUIRE_USER_ALLOCATION"):
            config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # Or TensorRT-RTX may not be captured.
        if job["for_turing"]:
            config.num_compute_capabilities = 1
            check(config.set_compute_capability(trt.ComputeCapability.SM75, 0), "choosing Turing")
        profile = builder.create_optimization_profile()
        for tensor, shapes in job["shapes"].items():
            profile.set_shape(tensor, *shapes)
        check(config.add_optimization_profile(profile) >= 0, f"setting the profile of {name}")
        plan = builder.build_serialized_network(network, config)
        check(plan is not None, f"building {name}")
        Path(job["engine"]).write_bytes(plan)


if __name__ == "__main__":
    build(import_module(sys.argv[1]), json.load(sys.stdin))
