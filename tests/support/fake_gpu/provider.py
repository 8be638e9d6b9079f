"""The double of ONNX Runtime's CUDA provider. Sessions on other providers are real."""

from dtrt.backends.cuda import PROVIDER
from dtrt.backends.ort import onnxruntime

RealSession = onnxruntime.InferenceSession


class Provider:
    def __init__(self, driver, calls):
        self.driver, self.calls = driver, calls
        self.starts, self.binding_error = True, 0
        self.host_node = None
        """The kind of graph node by which each run depends on the host, if it does: HOST or MEMCPY."""

    def session(self, graph, options, providers, **more):
        if not providers or providers[0][0] != PROVIDER:
            return RealSession(graph, options, providers, **more)
        on_cpu = RealSession(graph, options, ["CPUExecutionProvider"], **more)
        return Session(self, on_cpu, providers[0][1]) if self.starts else on_cpu


class Binding:
    def __init__(self, device):
        self.device, self.inputs, self.outputs = device, {}, {}

    def bind_input(self, name, device_type, device_id, element_type, shape, buffer_ptr):
        assert (device_type, device_id) == ("cuda", self.device)
        self.inputs[name] = buffer_ptr, shape, element_type

    def bind_output(self, name, device_type, device_id, element_type, shape, buffer_ptr):
        assert (device_type, device_id) == ("cuda", self.device)
        self.outputs[name] = buffer_ptr, shape, element_type


class Session:
    def __init__(self, provider, on_cpu, settings):
        assert settings["use_tf32"] == "0"
        self.provider, self.driver, self.on_cpu = provider, provider.driver, on_cpu
        self.device, self.stream = (
            int(settings.get(name, 0)) for name in ("device_id", "user_compute_stream")
        )
        self.get_inputs, self.get_outputs = on_cpu.get_inputs, on_cpu.get_outputs
        self.driver.select(self.device)

    def get_providers(self):
        return [PROVIDER, "CPUExecutionProvider"]

    def io_binding(self):
        return Binding(self.device)

    def _begin(self, shapes):
        """No kernel runs over the rows of the table, which are only gathered."""
        self.driver.select(self.device)  # The real one leaves the thread there too.
        self.driver.used.add(self.device)
        if max(shape[0] for shape in shapes) > self.driver.grid_limit:
            raise RuntimeError("CUDA error cudaErrorInvalidConfiguration:\ninvalid configuration argument")

    def run(self, outputs, inputs):
        self._begin(array.shape for name, array in inputs.items() if name != "table")
        return [result + self.driver.error for result in self.on_cpu.run(outputs, inputs)]

    def run_with_iobinding(self, binding, options):
        driver, inputs, outputs = self.driver, dict(binding.inputs), dict(binding.outputs)
        self.provider.calls["run_with_iobinding"] += 1
        self._begin(shape for name, (_, shape, _) in inputs.items() if name != "table")

        def run():
            arrays = {name: driver.array(*place) for name, place in inputs.items()}
            for place, result in zip(outputs.values(), self.on_cpu.run(list(outputs), arrays), strict=True):
                assert place[1] == result.shape
                driver.array(*place)[...] = result + driver.error + self.provider.binding_error

        if self.provider.host_node:
            driver.enqueue(self.stream, lambda: None, self.provider.host_node)
        driver.enqueue(self.stream, run)
        try:
            options.get_run_config_entry("disable_synchronize_execution_providers")
        except RuntimeError:
            driver.cuStreamSynchronize(self.stream)
