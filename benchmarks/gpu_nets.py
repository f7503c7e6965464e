"""Times inference and a training step on a GPU beside eager PyTorch.

All runtimes get the same weights and the same batch in host memory, and must agree on the logits.
They take turns. Inference includes reading the logits back; training steps are queued one after
another, and waited for at the end of a turn. Each net is measured under two settings:

  equal     Both sides compute at the same precision, and time at most ten plans a convolution.
  defaults  Neither side is told anything. PyTorch then allows TF32 in convolutions, and caffelite
            is exact and deterministic. Both trust cuDNN's ranking.

Each net and setting has a process of its own, since PyTorch would otherwise reuse its plans.
"""

from __future__ import annotations

import argparse
import gc
import multiprocessing
import os
import statistics
import sys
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
SETTINGS = ("equal", "defaults")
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
        solver.net.blobs["data"].assign(data)
        solver.net.blobs["label"].assign(labels)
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


def apply_setting(setting: str, tf32: bool) -> None:
    if setting == "equal":
        torch.backends.cudnn.benchmark = True  # Its benchmark_limit is ten by default.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
        caffelite.set_gpu_options(tf32=tf32, deterministic=False)
    os.environ["CAFFELITE_REQUIRE_GPU"] = "1"
    caffelite.set_mode_gpu()


def print_rows(name: str, setting: str, args: argparse.Namespace) -> None:
    apply_setting(setting, args.tf32)
    for kind, batch in (("inference", 1), ("inference", args.batch), ("training", args.batch)):
        runners = make_runners(name, batch, args.size, kind == "training", args.torch_device)
        require_agreement(name, runners, TOLERANCES[args.tf32 or setting == "defaults"])
        times = measure(runners, args.rounds, args.steps)
        lead = min(times[peer] for peer in LAYOUTS) / times["caffelite"]
        cells = " | ".join(f"{ms:.2f}" for ms in times.values())
        print(f"| {name} | {setting} | {kind} | {batch} | {cells} | {lead:.2f} |", flush=True)
        del runners
        gc.collect()
        torch.cuda.empty_cache()


def succeeds_alone(name: str, setting: str, args: argparse.Namespace) -> bool:
    """A crash or a hang costs only these rows."""
    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=print_rows, args=(name, setting, args))
    process.start()
    process.join(args.seconds)
    fault = f"took over {args.seconds} s" if process.is_alive() else "failed"
    process.kill()
    process.join()
    if process.exitcode:
        print(f"| {name} | {setting} | {fault} |", flush=True)
    return not process.exitcode


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nets", nargs="*", default=NETS.split())
    parser.add_argument("--batch", type=int, default=32, help="besides inference at batch 1")
    parser.add_argument("--size", type=int, help="input height and width, if not each net's own")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 in the equal setting")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--seconds", type=int, default=150, help="the most for a net and setting")
    parser.add_argument(
        "--torch-device", choices=("cuda", "cpu"), default="cuda", help="cpu is for a rehearsal"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=20, help="in each turn")
    args = parser.parse_args()
    if unknown := [name for name in args.nets if name not in nets.NETS]:
        parser.error(f"no net is named {unknown[0]}; there are {', '.join(nets.NETS)}")
    return args


def main() -> None:
    args = parse_arguments()
    on_gpu = args.torch_device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a GPU, and a build of PyTorch that can use it.")
    device = torch.cuda.get_device_name() if on_gpu else "A rehearsal, whose times mean nothing"
    precision = "TF32" if args.tf32 else "exact float32"
    print(f"{device}, PyTorch {torch.__version__}; equal is {precision}\n")
    print(f"| Net | Setting | Step | Batch | caffelite, ms | {' | '.join(LAYOUTS)} | Lead |")
    print(f"|---|---|---|{'--:|' * (len(LAYOUTS) + 3)}", flush=True)
    outcomes = [succeeds_alone(name, each, args) for name in args.nets for each in args.settings]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
