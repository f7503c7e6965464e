"""Times inference and a training step on a GPU beside eager PyTorch, at equal precision.

All runtimes get the same weights and the same batch in host memory, time their convolution plans,
and must agree on the logits. They take turns. Inference includes reading the logits back; training
steps are queued one after another, and waited for at the end of a turn.
"""

from __future__ import annotations

import argparse
import gc
import os
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch  # First, so that both use the cuDNN that it brings.

import caffelite
from benchmarks import nets
from benchmarks.torch_peer import MOMENTUM, RATE, TorchNet
from caffelite.core.timer import finished_time
from caffelite.proto.caffe_pb2 import NetParameter, SolverParameter

NETS = "alexnet googlenet vgg16 resnet50 squeezenet mobilenet_v1 mobilenet_v2"
LAYOUTS = {"PyTorch": False, "PyTorch, channels last": True}
WARM_UP_STEPS = 3
TOLERANCES = {False: 1e-3, True: 5e-2}  # Relative, on the logits; without and with TF32.


class Runner(NamedTuple):
    step: Callable[[], Any]
    logits: Callable[[], Any]  # Runs a step, and gives its logits on the host.
    finish: Callable[[], object]


def caffelite_runner(
    definition: NetParameter, model: caffelite.Net, data: Any, labels: Any | None
) -> Runner:
    if labels is None:

        def infer() -> Any:
            return model.forward(data=data)["logits"].copy()

        return Runner(infer, infer, finished_time)
    settings = {"base_lr": RATE, "momentum": MOMENTUM, "lr_policy": "fixed"}
    solver = caffelite.get_solver(SolverParameter(net_param=nets.with_loss(definition), **settings))
    solver.net.share_with(model)

    def train() -> None:
        solver.net.blobs["data"].data[...] = data
        solver.net.blobs["label"].data[...] = labels
        solver.step(1)

    def logits() -> Any:
        train()
        return solver.net.blobs["logits"].data.copy()

    return Runner(train, logits, finished_time)


def torch_runner(net: TorchNet, device: str, data: Any, labels: Any | None) -> Runner:
    def step() -> Any:
        return net.forward(data).cpu() if labels is None else net.train_step(data, labels)

    return Runner(step, lambda: step().cpu().numpy(), getattr(torch, device).synchronize)


def make_runners(
    name: str, batch: int, size: int | None, training: bool, torch_device: str
) -> dict[str, Runner]:
    definition, rng = nets.NETS[name](batch, size), np.random.default_rng(0)
    caffelite.set_random_seed(0)
    model = caffelite.Net(definition, caffelite.TEST)
    nets.set_unit_statistics(model)
    data = rng.standard_normal(model.blobs["data"].shape, np.float32)
    labels = rng.integers(model.blobs["logits"].channels, size=batch) if training else None
    runners = {"caffelite": caffelite_runner(definition, model, data, labels)}
    for peer, channels_last in LAYOUTS.items():
        net = TorchNet(model, torch_device, channels_last, training)
        runners[peer] = torch_runner(net, torch_device, data, labels)
    return runners


def require_agreement(name: str, runners: dict[str, Runner], tolerance: float) -> None:
    logits = {peer: runner.logits().ravel() for peer, runner in runners.items()}
    for peer, theirs in logits.items():
        error = np.linalg.norm(theirs - logits["caffelite"]) / np.linalg.norm(theirs)
        if not error <= tolerance:
            raise SystemExit(f"{name}: {peer} and caffelite differ by {error:.1e}")


def take_turn(runner: Runner, steps: int) -> float:
    """Milliseconds per step."""
    runner.finish()
    start = time.perf_counter()
    for _ in range(steps):
        runner.step()
    runner.finish()
    return (time.perf_counter() - start) / steps * 1e3


def measure(runners: dict[str, Runner], rounds: int, steps: int) -> dict[str, float]:
    """Each runtime's median over its turns."""
    for runner in runners.values():
        take_turn(runner, WARM_UP_STEPS)
    turns = [[take_turn(runner, steps) for runner in runners.values()] for _ in range(rounds)]
    return dict(zip(runners, map(statistics.median, zip(*turns, strict=True)), strict=True))


def report(args: argparse.Namespace, torch_device: str) -> None:
    print(f"| Net | Step | Batch | caffelite, ms | {' | '.join(LAYOUTS)} | Lead |")
    print(f"|---|---|{'--:|' * (len(LAYOUTS) + 3)}")
    for kind, batch in (("inference", 1), ("inference", args.batch), ("training", args.batch)):
        for name in args.nets:
            runners = make_runners(name, batch, args.size, kind == "training", torch_device)
            require_agreement(name, runners, TOLERANCES[args.tf32])
            times = measure(runners, args.rounds, args.steps)
            lead = min(times[peer] for peer in LAYOUTS) / times["caffelite"]
            cells = " | ".join(f"{ms:.2f}" for ms in times.values())
            print(f"| {name} | {kind} | {batch} | {cells} | {lead:.2f} |", flush=True)
            del runners
            gc.collect()
            torch.cuda.empty_cache()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=NETS.split())
    parser.add_argument("--batch", type=int, default=32, help="besides inference at batch 1")
    parser.add_argument("--size", type=int, help="input height and width, if not each net's own")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 on both sides")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=20, help="in each turn")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a GPU, and a build of PyTorch that can use it.")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.tf32
    os.environ["CAFFELITE_REQUIRE_GPU"] = "1"
    caffelite.set_gpu_options(tf32=args.tf32, deterministic=False)
    caffelite.set_mode_gpu()
    precision = "TF32" if args.tf32 else "exact float32"
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {precision}\n")
    report(args, "cuda")


if __name__ == "__main__":
    main()
