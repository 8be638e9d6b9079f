"""The double of both TensorRTs. An engine is an ONNX graph, with the card and the shapes that it was built for."""

import json
from pathlib import Path

import onnx

from dtrt.backends.ort import cpu_session
from tests.support.fake_gpu.checked import Checked

RTX_RUNS_ON = {(8, 0), (8, 6), (8, 9), (12, 0)}
WORKSPACE_PER_ROW = 1024


def most_rows(shapes):
    """No kernel runs over the rows of the table, which are only gathered."""
    return max(shape[0] for name, shape in shapes.items() if name != "table")


class TensorRT:
    def __init__(self, real, driver, calls):
        self.real, self.driver, self.calls = real, driver, calls
        self.__version__, self.rtx = "11.0.0", False
        self.built_on, self.compiles, self.slow_captures = [], 0, 0
        self.refusing = set()
        """Names of calls that log an error and fail."""

    def refuses(self, call):
        if call in self.refusing:
            self.logger.log(self.real.ILogger.ERROR, f"{call} went wrong")
        return call in self.refusing

    def Runtime(self, logger):
        self.logger = logger
        if self.refuses("Runtime"):
            raise TypeError("pybind11::init(): factory function returned nullptr")
        return Checked(self, self.real.Runtime, self.calls)

    def deserialize_cuda_engine(self, serialized_engine):
        header, graph = serialized_engine.split(b"\n", 1)
        built_on, job = json.loads(header)
        card = self.driver.cards[self.driver.current]
        if self.rtx:
            fits = card.capability in ({(7, 5)} if job["for_turing"] else RTX_RUNS_ON)
        else:
            fits = list(card.capability) == built_on[1]
        if not fits or self.refuses("deserialize_cuda_engine"):
            return None
        engine = Engine(self, job["shapes"], graph, foreign=not self.rtx and built_on[0] != card.name)
        return Checked(engine, self.real.ICudaEngine, self.calls)

    def build(self, flavour, jobs, environment):
        self.built_on.append(environment.get("CUDA_VISIBLE_DEVICES"))
        card = None if self.rtx else self.driver.cards[int(self.built_on[-1] or 0)]
        for job in jobs:
            header = json.dumps([card, {name: job[name] for name in ("shapes", "for_turing")}]).encode()
            Path(job["engine"]).write_bytes(header + b"\n" + Path(job["onnx"]).read_bytes())

    @property
    def builds(self):
        return len(self.built_on)


class Config:
    def __init__(self, real):
        self.cache, self.allocation = None, real.ExecutionContextAllocationStrategy.STATIC
        self.dynamic_shapes_kernel_specialization_strategy = (
            real.DynamicShapesKernelSpecializationStrategy.LAZY
        )

    def create_runtime_cache(self):
        return set()

    def set_runtime_cache(self, cache):
        self.cache = cache
        return True

    def set_execution_context_allocation_strategy(self, strategy):
        self.allocation = strategy


class Engine:
    def __init__(self, trt, profile, graph, foreign):
        self.trt, self.profile, self.session, self.foreign = trt, profile, cpu_session(graph), foreign
        self.gpu = trt.driver.current
        model = onnx.load_from_string(graph).graph
        self.tensors = {value.name: value.type.tensor_type for value in (*model.input, *model.output)}
        self.num_io_tensors = len(self.tensors)
        self.device_memory_size_v2 = WORKSPACE_PER_ROW * most_rows(
            {name: high for name, (*_, high) in profile.items()}
        )

    def dtype(self, name):
        return onnx.helper.tensor_dtype_to_np_dtype(self.tensors[name].elem_type)

    def get_tensor_name(self, index):
        return list(self.tensors)[index]

    def get_tensor_mode(self, name):
        return self.trt.real.TensorIOMode.INPUT if name in self.profile else self.trt.real.TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return getattr(self.trt.real, self.dtype(name).name)

    def create_runtime_config(self):
        assert self.trt.rtx, "TensorRT 10.3 has no such call"
        return Checked(Config(self.trt.real), self.trt.real.IRuntimeConfig, self.trt.calls)

    def create_execution_context(self, given):
        trt, config = self.trt, Config(self.trt.real)
        if isinstance(given, Checked):
            config = given._fake
        else:
            config.allocation = given
        assert config.allocation == trt.real.ExecutionContextAllocationStrategy.USER_MANAGED
        compiled = set() if config.cache is None else config.cache
        if trt.rtx and id(self) not in compiled:
            compiled.add(id(self))
            trt.compiles += 1
        return Checked(Context(self, config), trt.real.IExecutionContext, trt.calls)


class Context:
    def __init__(self, engine, config):
        self.engine, self.trt, self.config, self.shapes, self.addresses = engine, engine.trt, config, {}, {}

    def set_input_shape(self, name, shape):
        low, _, high = self.engine.profile[name]
        self.shapes[name] = tuple(shape)
        return len(shape) == len(low) and all(a <= b <= c for a, b, c in zip(low, shape, high, strict=True))

    def get_tensor_shape(self, name):
        sizes = {
            axis.dim_param: size
            for tensor, shape in self.shapes.items()
            for axis, size in zip(self.engine.tensors[tensor].shape.dim, shape, strict=True)
        }
        axes = self.engine.tensors[name].shape.dim
        return self.trt.real.Dims([axis.dim_value or sizes.get(axis.dim_param, -1) for axis in axes])

    def set_tensor_address(self, name, memory):
        self.addresses[name] = memory
        return memory > 0 and memory % 256 == 0

    @property
    def rows(self):
        return most_rows(self.shapes)

    def update_device_memory_size_for_shapes(self):
        return (
            0 if self.trt.refuses("update_device_memory_size_for_shapes") else WORKSPACE_PER_ROW * self.rows
        )

    def set_device_memory(self, memory, size):
        if not self.trt.refuses("set_device_memory"):
            self.workspace = memory, size

    def execute_async_v3(self, stream_handle):
        engine, trt, driver = self.engine, self.trt, self.trt.driver
        assert engine.gpu == driver.current, "this engine is another GPU's"
        assert not engine.foreign, "another card's engine may hang"
        if trt.refuses("execute_async_v3") or self.addresses.keys() != engine.tensors.keys():
            return False
        if self.rows > driver.grid_limit:
            trt.logger.log(trt.real.ILogger.ERROR, "invalid configuration argument")
            return False
        shapes, addresses, (workspace, size) = dict(self.shapes), dict(self.addresses), self.workspace
        assert size >= WORKSPACE_PER_ROW * self.rows
        if trt.rtx and stream_handle in driver.capturing:
            trt.slow_captures += self.config.dynamic_shapes_kernel_specialization_strategy.name != "EAGER"

        def run():
            assert shapes == self.shapes, "a captured context must not change"
            driver.array(workspace, size, "u1")
            inputs = {
                name: driver.array(addresses[name], shapes[name], engine.dtype(name)) for name in shapes
            }
            for name, result in engine.session.run_for(inputs, engine.session.outputs).items():
                driver.array(addresses[name], result.shape, result.dtype)[...] = result + driver.error

        driver.enqueue(stream_handle, run)
        return True
