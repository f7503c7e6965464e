"""Seeded random nets made of the patterns that the compiler meets, and scripts that poke them."""

import itertools

import numpy as np

import caffelite
from caffelite.net.visits import PASSES_KEPT
from tests.net.interrupts import run_until
from tests.net.prototxt import conv, inputs, layer

GATES = "the values that backward saw"  # It comes before the two observations of gradients.


class Halve(caffelite.Layer):
    """A Python layer, which ends a region and takes leases in the middle of a pass."""

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = bottom[0].data / 2

    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = top[0].diff / 2


class RandomNet:
    def __init__(self, rng, training, in_place_chance=0.7):
        self._in_place_chance = in_place_chance
        self.rng, self._numbers = rng, itertools.count()
        self.channels = {"data": int(rng.choice([1, 3, 8, 17]))}
        batch = rng.integers(1, 4)
        self.text = inputs("data", batch, self.channels["data"], 7, 9)
        blob, has_second_input = "data", rng.random() < 0.4
        if has_second_input:
            self.text += inputs("other", batch, 3, 5, 4)
            self.channels["other"] = 3
        blocks = self._unit, self._residual, self._inception, self._separable
        blocks += self._plain, self._plain, self._view, self._sliced, self._split, self._gated
        for _ in range(rng.integers(2, 5)):
            blob = self._pick(*blocks)(self._unit(blob) if blob == "data" else blob)
        if has_second_input:
            self._add("Concat", [self._averaged(blob), self._averaged(self._unit("other"))])
        if training:
            self.text = "force_backward: true\n" + self.text

    def _pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def _add(self, kind, bottoms, rest="", in_place=False, channels=None):
        name = f"{kind.lower()}{next(self._numbers)}"
        top = bottoms[0] if in_place else name
        self.text += layer(name, kind, " ".join(bottoms), top, rest)
        self.channels[top] = channels or self.channels[bottoms[0]]
        return top

    def _conv(self, bottom, channels=None, kernel=None, depthwise=None):
        name, below = f"conv{next(self._numbers)}", self.channels[bottom]
        channels = channels or self._pick(below, 4, 16, 19, 24)
        more = self._pick("", "bias_term: false")
        if channels == below and (self._pick(False, True) if depthwise is None else depthwise):
            more += f" group: {below}"
        self.text += conv(name, bottom, channels, kernel or self._pick(1, 1, 3, 3, 5), more)
        self.channels[name] = channels
        return name

    def _followers(self, blob, choices):
        for kind, rest, chance in choices:
            if self.rng.random() < chance:
                blob = self._add(
                    kind, [blob], rest, in_place=self.rng.random() < self._in_place_chance
                )
        return blob

    def _unit(self, bottom, *settings):
        blob = self._followers(self._conv(bottom, *settings), _AFFINES)
        return self._followers(blob, _ACTIVATIONS)

    def _residual(self, bottom):
        branch = self._followers(self._conv(self._unit(bottom), self.channels[bottom]), _AFFINES)
        operands = self._pick([bottom, branch], [branch, bottom])
        return self._followers(self._add("Eltwise", operands), _ACTIVATIONS)

    def _separable(self, bottom):
        wide = self._unit(bottom, self._pick(4, 19, 40), 1, False)
        filtered = self._unit(wide, self.channels[wide], self._pick(3, 5), True)
        narrow = self._unit(filtered, self.channels[bottom], 1, False)
        return self._add("Eltwise", [bottom, narrow]) if self.rng.random() < 0.5 else narrow

    def _pool(self, bottom):
        method = self._pick("MAX", "AVE")
        return self._add(
            "Pooling", [bottom], f"pooling_param {{ pool: {method} kernel_size: 3 pad: 1 }}"
        )

    def _averaged(self, bottom):
        return self._add("Pooling", [bottom], "pooling_param { pool: AVE global_pooling: true }")

    def _plain(self, bottom):
        kind, rest = self._pick(*_SAME_SHAPE)
        top = self._add(kind, [bottom], rest, in_place=self.rng.random() < 0.4)
        return self._followers(top, _ACTIVATIONS)

    def _view(self, bottom):
        """A layer that runs in place on a view changes the blob behind it too."""
        dims = f"dim: [0, {self.channels[bottom]}, 1, -1]"
        row = self._add("Reshape", [bottom], f"reshape_param {{ shape {{ {dims} }} }}")
        return self._followers(self._followers(row, _AFFINES), _ACTIVATIONS)

    def _sliced(self, bottom):
        name, wide = f"slice{next(self._numbers)}", self._unit(bottom, 16, 1, False)
        self.text += layer(
            name, "Slice", wide, f"{name}a {name}b", "slice_param { slice_point: 6 }"
        )
        self.channels.update({f"{name}a": 6, f"{name}b": 10})
        joined = self._add("Concat", [self._unit(f"{name}b", 4), f"{name}a"], channels=10)
        return self._add("ShuffleChannel", [joined], "shuffle_channel_param { group: 2 }")

    def _split(self, bottom):
        name = f"split{next(self._numbers)}"
        self.text += layer(name, "Split", bottom, f"{name}a {name}b")
        self.channels.update(dict.fromkeys((f"{name}a", f"{name}b"), self.channels[bottom]))
        operation = self._pick("SUM", "PROD")
        branches = [self._followers(f"{name}a", _ACTIVATIONS), f"{name}b"]
        return self._add("Eltwise", branches, f"eltwise_param {{ operation: {operation} }}")

    def _gated(self, bottom):
        gate = self._add("Sigmoid", [self._averaged(bottom)])
        if self.rng.random() < 0.5:
            return self._add("Axpy", [gate, bottom, self._pool(bottom)])
        return self._add("Scale", [bottom, self._add("Flatten", [gate])], "scale_param { axis: 0 }")

    def _inception(self, bottom):
        kinds = (self._unit, self._unit, self._pool, lambda blob: blob)
        parts = [self._pick(*kinds)(bottom) for _ in range(self.rng.integers(2, 4))]
        top = self._add("Concat", parts, channels=sum(self.channels[part] for part in parts))
        return self._followers(top, [*_AFFINES, *_ACTIVATIONS]) if self.rng.random() < 0.3 else top


_AFFINES = [
    ("BatchNorm", "", 0.6),
    ("Scale", "scale_param { bias_term: true }", 0.5),
    ("Bias", "", 0.1),
]
_SAME_SHAPE = [
    ("Python", f'python_param {{ module: "{__name__}" layer: "Halve" }}'),
    ("Dropout", ""),
    ("Dropout", "dropout_param { scale_train: false }"),
    ("LRN", "lrn_param { local_size: 3 alpha: 0.5 }"),
    ("LRN", "lrn_param { local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL }"),
    ("Softmax", ""),
    ("Softmax", "softmax_param { axis: 2 }"),
    ("Normalize", "norm_param { across_spatial: false eps: 0.1 }"),
    ("Normalize", "norm_param { eps: 0.1 }"),
    ("Interp", "interp_param { zoom_factor: 1 }"),
    ("Upsample", "upsample_param { scale: 1 }"),
    ("BN", "bn_param { bn_mode: INFERENCE }"),
]
_ACTIVATIONS = [
    ("ReLU6", "", 0.1),
    ("ReLU", "", 0.5),
    ("ReLU", "relu_param { negative_slope: 0.1 }", 0.15),
    ("PReLU", "", 0.2),
    ("TanH", "", 0.1),
]


class RandomScript:
    """Does to a net what scripts do, in an order that depends on the seed alone."""

    def __init__(self, net, seed, training):
        self.net, self.rng, self.training = net, np.random.default_rng(seed), training
        self.seen, self.views, self.results = [], [], []

    def run(self, steps):
        actions = [self.forward] * 7 + [self.read] * 3 + [self.write, self.keep, self.keep]
        actions += [self.use_view] * 3 + [self.drop, self.resize, self.partial, self.surgery]
        actions += [self.layer_by_layer, self.look_at_parameters, self.use_results]
        actions += [self.backward] * 3 if self.training else [self.interrupt, self.idle]
        self.forward()
        for _ in range(steps):
            self._pick(actions)()
        for name, blob in self.net.blobs.items():
            self._note(f"at the end, {name}", blob.data)
        return self.seen

    def _pick(self, items):
        items = list(items)
        return items[self.rng.integers(len(items))]

    def _note(self, what, array):
        self.seen.append((what, np.array(array)))

    def _any_blob(self):
        if self.rng.random() < 0.3:
            name = self._pick(self.net.params)
            return f"parameter of {name}", self._pick(self.net.params[name])
        name = self._pick(self.net.blobs)
        return name, self.net.blobs[name]

    def forward(self):
        given = {name: self.rng.normal(size=self.net.blobs[name].shape) for name in self.net.inputs}
        for name, array in self.net.forward(**self._pick([given, {}])).items():
            self._note(f"output {name}", array)

    def idle(self):
        """Long enough for the blobs that were looked at to be hidden again."""
        for _ in range(PASSES_KEPT + 1):
            self.net.forward()

    def interrupt(self):
        """Ctrl-C in a read changes nothing, and after one in a pass the next pass is right."""
        (name, blob), moment = self._any_blob(), int(10 ** self.rng.uniform(0, 4))
        if self.rng.random() < 0.5:
            run_until(lambda: blob.data, moment)
            self._note(f"read {name} again", blob.data)
            return
        self._reshape_an_input()
        run_until(self.net.forward, moment)
        for name in self.net.inputs:  # A layer may have run in place on one.
            self.net.blobs[name].data[...] = self.rng.normal(size=self.net.blobs[name].shape)
        self.forward()

    def partial(self):
        names = list(self.net.layer_dict)
        first, last = sorted(self.rng.integers(len(names), size=2))
        for name, array in self.net.forward(start=names[first], end=names[last]).items():
            self._note(f"partial output {name}", array)

    def layer_by_layer(self):
        """Some of the results are kept, to be looked into only later."""
        for name in self.net.layer_dict:
            results = self.net.forward(start=name, end=name)
            if self.rng.random() < 0.2:
                self.results.append(results)

    def use_results(self):
        for name, view in self.results.pop().items() if self.results else ():
            self._note(f"old result {name}", view)
            view *= self._pick([1.0, 0.5])

    def look_at_parameters(self):
        """Between several passes, so that the net learns that the looks change nothing."""
        for _ in range(self.rng.integers(1, 4)):
            self.net.forward()
            for blobs in self.net.params.values():
                self._note("parameter shapes", [blob.data.ndim for blob in blobs])

    def backward(self):
        self.forward()
        self.net.clear_param_diffs()
        output = self.net.blobs[self.net.outputs[0]]
        output.diff[...] = self.rng.normal(size=output.shape)
        names = list(self.net.layer_dict)
        if self.rng.random() < 0.3:  # In two parts, so that it cannot run fused.
            cut = self.rng.integers(1, len(names))
            self.net.backward(end=names[cut])
            self.net.backward(start=names[cut - 1])
        else:
            self.net.backward()
        gradients = [blob.diff.ravel() for blobs in self.net.params.values() for blob in blobs]
        self._note(GATES, np.concatenate([b.data.ravel() for b in self.net.blobs.values()]))
        self._note("parameter gradients", np.concatenate(gradients))
        self._note("input gradient", self.net.blobs["data"].diff)

    def read(self):
        name, blob = self._any_blob()
        self._note(f"read {name}", blob.data)

    def write(self):
        self._any_blob()[1].data[...] *= 1.25

    def surgery(self):
        self._pick(self.net.params.values())[0].data[...] *= 0.75

    def keep(self):
        name, blob = self._any_blob()
        self.views.append((name, blob.data))

    def use_view(self):
        if self.views:
            name, view = self._pick(self.views)
            self._note(f"old view of {name}", view)
            view *= self._pick([1.0, 0.5])

    def drop(self):
        del self.views[: self.rng.integers(3)]

    def resize(self):
        name = self._reshape_an_input()
        if self.rng.random() < 0.5:
            self.net.reshape()
        if name == "other":  # Its layers come last, and the blobs of the others must have lasted.
            start = next(k for k, bottoms in self.net.bottom_names.items() if name in bottoms)
            for output, array in self.net.forward(start=start).items():
                self._note(f"output {output} of the second input's layers", array)
        self.forward()

    def _reshape_an_input(self):
        # What a view of the old shape shows beyond the new one is left over, and may differ.
        self.views = [(name, view) for name, view in self.views if name.startswith("parameter")]
        self.results.clear()
        name = self._pick(self.net.inputs)
        blob = self.net.blobs[name]
        batch = blob.shape[0] if len(self.net.inputs) > 1 else self.rng.integers(1, 4)
        blob.reshape(batch, blob.shape[1], *self.rng.integers(4, 12, size=2))
        blob.data[...] = self.rng.normal(size=blob.shape)
        return name
