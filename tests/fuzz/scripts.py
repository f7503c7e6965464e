"""Scripts that call a net in odd orders, and then check that it has come to no harm."""

import contextlib

import numpy as np

import caffelite
from caffelite import CaffeliteError
from caffelite._kernels import runtime
from caffelite.core import context
from tests.fuzz.mutations import changed_shape, shapes_changed_alike, spoil


@contextlib.contextmanager
def any_kernels(rng):
    """SIMD kernels of any instruction set or the general ones, on any number of threads."""
    isa, threads, mode = runtime.isa(), runtime.num_threads(), context.mode
    runtime.set_isa(rng.choice(runtime.supported_isas()))
    caffelite.set_num_threads(rng.choice([1, 1, 3]))
    context.set_mode(device=mode.device, optimize=rng.random() < 0.7)
    caffelite.set_random_seed(0)
    try:
        yield
    finally:
        runtime.set_isa(isa)
        caffelite.set_num_threads(threads)
        context.set_mode(device=mode.device, optimize=mode.optimize)


class OddScript:
    """Remembers a net's inputs, parameters and state, so that it can always start afresh."""

    def __init__(self, net, rng):
        self.net, self.rng, self.calls = net, rng, []
        self.params = [blob for layer in net.layers for blob in layer.blobs]
        self.inputs = _blobs_that_scripts_fill(net)
        self._values = [(blob, blob.data.copy()) for blob in (*self.inputs, *self.params)]
        self._states = [(x, x.random_stream.position, x.snapshot_state()) for x in net.layers]

    def run(self):
        """Raises one of our errors only if a plain forward does."""
        self._misbehave(self.rng.choice([0, 0, 2]))
        before = self._fresh_outputs()
        self._misbehave(8)
        try:
            after = self._fresh_outputs()
        except CaffeliteError as error:
            raise AssertionError(f"the net is unusable after {self.calls}: {error}") from error
        for name, values in before.items():
            assert_alike(after[name], values, f"{name} after {self.calls}")

    def _fresh_outputs(self):
        for blob, values in self._values:
            blob.reshape(values.shape)
            blob.data[...] = values
        for layer, position, state in self._states:
            layer.random_stream.position = position
            layer.restore_state(state)
        return {name: values.copy() for name, values in self.net.forward().items()}

    def _misbehave(self, count):
        actions = [self.forward, self.backward, self.reshape_one] * 3
        actions += [self.partial, self.reshape_inputs, self.spoil_one, self.spoil_one]
        actions += [self.reshape_net, self.switch_kernels]
        for action in self.rng.choices(actions, k=count):
            self.calls.append(action.__name__)
            with contextlib.suppress(CaffeliteError):
                action()

    def _any_blob(self):
        blobs = [*self.net.blobs.items(), *enumerate(self.params)] or [("", caffelite.Blob())]
        name, blob = self.rng.choice(blobs)
        self.calls.append(name)
        return blob

    def forward(self):
        self.net.forward()

    def backward(self):
        for name in self.net.outputs:
            self.net.blobs[name].diff[...] = 1
        self.net.backward()

    def partial(self):
        if names := list(self.net.layer_dict):
            start, end = self.rng.choices(names, k=2)
            run = self.rng.choice([self.net.forward, self.net.backward])
            self.calls.append((run.__name__, start, end))
            run(start=start, end=end)

    def reshape_net(self):
        self.net.reshape()

    def reshape_one(self):
        blob = self._any_blob()
        blob.reshape(changed_shape(blob.shape, self.rng))
        self.calls.append(blob.shape)

    def reshape_inputs(self):
        shapes = shapes_changed_alike([blob.shape for blob in self.inputs], self.rng)
        self.calls.append(shapes)
        for blob, shape in zip(self.inputs, shapes, strict=True):
            blob.reshape(shape)

    def spoil_one(self):
        spoil(getattr(self._any_blob(), self.rng.choice(["data", "data", "diff"])), self.rng)

    def switch_kernels(self):
        context.set_mode(device=context.mode.device, optimize=not context.mode.optimize)


def _blobs_that_scripts_fill(net):
    """As in Caffe, the tops of DummyData keep a shape or constant that a script gives them."""
    fed = [i for i, layer in enumerate(net.layers) if layer.type in ("Input", "DummyData")]
    return [net._blobs[top] for index in fed for top in net._top_ids(index)]


def assert_alike(got, want, what):
    """Equal in shape, and in value but for rounding.

    Kernels sum in different orders, which decides where a sum overflows and how far a NaN spreads,
    so values are compared only if all are moderate on both sides.
    """
    assert got.shape == want.shape, what
    largest = np.abs(want).max(initial=0)
    if largest < 1e6 and np.abs(got).max(initial=0) < 1e6:
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-3 * largest + 1e-4, err_msg=what)
