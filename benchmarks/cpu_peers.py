"""How each runtime runs a saved benchmark net. A loader returns a step that gives the logits."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import caffelite
from benchmarks import nets
from benchmarks.ncnn_peer import write_ncnn
from caffelite.proto.caffe_pb2 import SolverParameter

Step = Callable[[], Any]


@dataclass(frozen=True)
class Job:
    """One net at one size, with its files in `folder`."""

    net: str
    batch: int
    size: int | None
    training: bool
    threads: int
    folder: Path

    def file(self, suffix: str) -> str:
        return str(self.folder / f"net.{suffix}")

    def save(self) -> None:
        definition = nets.NETS[self.net](self.batch, self.size)
        Path(self.file("prototxt")).write_text(str(definition))
        caffelite.set_random_seed(0)
        net = caffelite.Net(definition, caffelite.TEST)
        nets.set_unit_statistics(net)
        net.save(self.file("caffemodel"))
        rng = np.random.default_rng(0)
        data = rng.standard_normal(net.blobs["data"].shape, np.float32)
        labels = rng.integers(net.blobs["logits"].channels, size=self.batch)
        np.savez(self.file("npz"), data=data, labels=labels)
        if not self.training:
            caffelite.export_onnx(definition, self.file("caffemodel"), self.file("onnx"))

    def quantize(self) -> None:
        """ONNX Runtime's static quantization, per channel, which OpenVINO reads too."""
        from onnxruntime import quantization

        with np.load(self.file("npz")) as arrays:
            samples = iter([{"data": arrays["data"]}])
        # As its manual advises. Otherwise each BatchNorm would stay, and run in float32.
        folded = self.file("folded.onnx")
        quantization.quant_pre_process(self.file("onnx"), folded, skip_symbolic_shape=True)
        quantization.quantize_static(
            folded,
            self.file("int8.onnx"),
            SimpleNamespace(get_next=lambda: next(samples, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    def load(self) -> caffelite.Net:
        return caffelite.Net(self.file("prototxt"), self.file("caffemodel"), caffelite.TEST)


def load_caffelite(job: Job, data: Any, labels: Any, precision: str = "float32") -> Step:
    caffelite.set_num_threads(job.threads)
    if not job.training:
        net = job.load()
        calibration = net.calibrate([{"data": data}]) if precision == "int8" else None
        net.set_precision(precision, calibration)
        return lambda: net.forward(data=data)["logits"]
    definition = nets.with_loss(nets.NETS[job.net](job.batch, job.size))
    settings = SolverParameter(net_param=definition, base_lr=1e-7, momentum=0.9, lr_policy="fixed")
    solver = caffelite.get_solver(settings)
    solver.net.copy_from(job.file("caffemodel"))
    solver.net.blobs["label"].data[...] = labels

    def step() -> Any:
        solver.net.blobs["data"].data[...] = data
        solver.step(1)
        return solver.net.blobs["logits"].data

    return step


def load_torch(job: Job, data: Any, labels: Any, channels_last: bool = False) -> Step:
    import torch

    from benchmarks.torch_peer import TorchNet

    torch.set_num_threads(job.threads)
    net = TorchNet(job.load(), channels_last=channels_last, training=job.training)
    return partial(net.train_step, data, labels) if job.training else partial(net.forward, data)


def load_onnxruntime(job: Job, data: Any, labels: Any, model: str = "onnx") -> Step:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    # The exported batch axis is free; a fixed one lets the runtime plan ahead.
    options.add_free_dimension_override_by_name("batch", job.batch)
    session = onnxruntime.InferenceSession(job.file(model), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"data": data})[0]


def load_openvino(job: Job, data: Any, labels: Any, model: str = "onnx", hint: str = "f32") -> Step:
    sys.modules["openvino.tools.ovc"] = None  # Its model converter would send telemetry.
    import openvino

    core = openvino.Core()
    network = core.read_model(job.file(model))
    network.reshape(list(data.shape))
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": hint,
        "INFERENCE_NUM_THREADS": job.threads,
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer([data], share_inputs=True, share_outputs=True)[0]


def load_ncnn(job: Job, data: Any, labels: Any) -> Step:
    import ncnn

    logits = write_ncnn(job.load(), Path(job.file("param")), Path(job.file("bin")))
    net = ncnn.Net()
    net.opt.num_threads = job.threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(job.file("param")) or net.load_model(job.file("bin")):
        raise RuntimeError(f"ncnn cannot load {job.net}")

    def classify(image: Any) -> Any:
        with net.create_extractor() as extractor:
            extractor.input("blob0", ncnn.Mat(image).clone())
            return np.array(extractor.extract(logits)[1])

    return lambda: [classify(image) for image in data]  # ncnn takes no batches.


def load_opencv(job: Job, data: Any, labels: Any) -> Step:
    import cv2

    cv2.setNumThreads(job.threads)
    net = cv2.dnn.readNetFromCaffe(job.file("prototxt"), job.file("caffemodel"))

    def step() -> Any:
        net.setInput(data)
        return net.forward()

    return step


TRAINERS = {
    "caffelite": load_caffelite,
    "PyTorch": load_torch,
    "PyTorch NHWC": partial(load_torch, channels_last=True),
}
FLOAT32 = TRAINERS | {
    "OpenVINO": load_openvino,
    "ONNX Runtime": load_onnxruntime,
    "ncnn": load_ncnn,
    "OpenCV": load_opencv,
}
# For nets with layers that the benchmark's PyTorch and ncnn writers, or OpenCV, do not know.
ONNX_READERS = {name: FLOAT32[name] for name in ("caffelite", "OpenVINO", "ONNX Runtime")}
Loaders = Mapping[str, Callable[[Job, Any, Any], Step]]
# Each table begins with caffelite in float32, which the others' errors are measured from.
BY_PRECISION = {
    "float32": FLOAT32,
    "bfloat16": {
        "caffelite": load_caffelite,
        "caffelite bfloat16": partial(load_caffelite, precision="bfloat16"),
        "OpenVINO": load_openvino,
        "OpenVINO bfloat16": partial(load_openvino, hint="bf16"),
    },
    "int8": {
        "caffelite": load_caffelite,
        "caffelite int8": partial(load_caffelite, precision="int8"),
        "OpenVINO int8": partial(load_openvino, model="int8.onnx"),
        "ONNX Runtime int8": partial(load_onnxruntime, model="int8.onnx"),
    },
}
