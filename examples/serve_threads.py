"""Answer requests from several threads at once, on the CPU.

    python examples/serve_threads.py

A pass releases the GIL while its kernels run, so nets in different threads work in parallel. Call
`Service.classify` from the handlers of any threaded server; here, a thread pool plays the clients.
"""

from __future__ import annotations

import argparse
import queue
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from _demo_model import Array, demo_model

import caffelite as caffe


class Service:
    """Lends each caller a net. The nets have blobs of their own, and share their parameters."""

    def __init__(self, definition: Path, weights: Path, nets: int) -> None:
        first = caffe.Net(definition, weights, caffe.TEST)
        self._idle: queue.Queue[caffe.Net] = queue.Queue()
        self._idle.put(first)
        for _ in range(nets - 1):
            net = caffe.Net(definition, caffe.TEST)
            net.share_with(first)
            self._idle.put(net)

    def classify(self, images: Array) -> Array:
        """The probabilities for (N, 1, 28, 28) images. Waits while all the nets are busy."""
        net = self._idle.get()
        try:
            net.blobs["data"].reshape(len(images), *net.blobs["data"].shape[1:])
            # The next borrower overwrites the blob, of which the result can be a view.
            return net.forward(data=images)["prob"].copy()
        finally:
            self._idle.put(net)  # A bad request raises, and leaves the net fit for the next.


def send_requests(service: Service, requests: list[Array], clients: int) -> Array:
    """Prints how fast the answers came, and returns them in order."""

    def timed(images: Array) -> tuple[Array, float]:
        sent = time.perf_counter()
        return service.classify(images), time.perf_counter() - sent

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        answers, seconds = zip(*pool.map(timed, requests), strict=True)
    rate = sum(map(len, requests)) / (time.perf_counter() - started)
    median, tail = np.percentile(seconds, [50, 99]) * 1000
    print(f"{clients:7} {rate:10,.0f} {median:10.2f} {tail:10.2f}")
    return np.stack(answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default=Path("example-output/serve_threads"))
    parser.add_argument("--threads", type=int, default=caffe.get_num_threads())
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--batch", type=int, default=16, help="images in a request")
    parser.add_argument("--pretraining", type=int, default=500, help="iterations for the model")
    args = parser.parse_args()

    model = demo_model(args.output, args.pretraining)
    picks = np.random.default_rng(0).integers(len(model.images), size=(args.requests, args.batch))
    requests = list(model.images[picks])

    # The cores are shared out by request, so a single pass should keep to one of them.
    caffe.set_num_threads(1)
    service = Service(model.definition, model.weights, nets=args.threads)
    for request in requests[: args.threads]:
        service.classify(request)  # A net's first pass also plans its work and packs its weights.

    print("threads   images/s  median ms    99th ms")
    alone = send_requests(service, requests, clients=1)
    together = send_requests(service, requests, clients=args.threads)
    print(f"Largest difference between the two runs' answers: {np.abs(alone - together).max():g}")


if __name__ == "__main__":
    main()
