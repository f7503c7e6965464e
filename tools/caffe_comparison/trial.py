"""A net under construction, with its inputs and a source of random choices."""

import numpy as np

from caffe_comparison.player import FEED_PREFIX


def block(name, **fields):
    """A parameter block. Fields that are None are left out, and lists are repeated."""
    lines = [
        f"{field}: {str(item).lower() if isinstance(item, bool) else item}"
        for field, value in fields.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    return f"{name}_param {{ {' '.join(lines)} }}"


def dims(shape):
    return "{ " + " ".join(f"dim: {size}" for size in shape) + " }"


class Trial:
    def __init__(self, name, seed):
        self.name, self.rng = name, np.random.default_rng(seed)
        self.lines, self.inputs = [], {}
        self.phase = self.number(0, 1)
        self.uncompared = set()  # Results in which Caffe is known to be wrong.

    # Choices

    def number(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def real(self, least, most):
        return round(self.rng.uniform(least, most), 2)

    def coin(self):
        return bool(self.number(0, 1))

    def pick(self, *options):
        return options[self.number(0, len(options) - 1)]

    def maybe(self, value):
        return self.pick(value, None)

    def shape(self, least_axes=1, most_axes=5):
        """Channels often straddle the width of a vector register."""
        sizes = [self.number(1, 5) for _ in range(self.number(least_axes, most_axes))]
        if len(sizes) > 1 and self.coin():
            sizes[1] = self.pick(7, 8, 9, 15, 17, 33)
        return sizes

    def spelled(self, axis, rank):
        """An axis, counted from the front or from the back."""
        return axis - rank * self.coin()

    # The net

    def constant(self, values):
        """A blob that needs no gradient."""
        name = f"input{len(self.inputs)}"
        self.inputs[name] = np.asarray(values, np.float32)
        self._add(name, "Input", [], [name], block("input", shape=dims(np.shape(values))))
        return name

    def variable(self, shape, low=None, high=None):
        """A blob under which a zero bias learns; Caffe aborts on force_backward for some layers."""
        if not shape:  # Caffe's Bias needs an axis.
            return self.layer("Parameter", [], block("parameter", shape=dims(shape)))
        values = self.rng.normal(size=shape) if low is None else self.rng.uniform(low, high, shape)
        source = self.constant(values)
        name = FEED_PREFIX + source
        self._add(name, "Bias", [source], [name], block("bias", axis=0, num_axes=0))
        self.uncompared.add(f"param diff {name} 0")  # Only the sum of a diff that is compared.
        return name

    def labels(self, limit, shape):
        return self.constant(self.rng.integers(0, limit, shape))

    def layer(self, type_name, bottoms, settings="", *, tops=1, in_place=False):
        """Add a layer and return its first top."""
        name = f"layer{len(self.lines)}"
        names = bottoms[:1] if in_place else [f"{name}_{index}" for index in range(tops)]
        self._add(name, type_name, bottoms, names, settings)
        return names[0] if names else None

    def last(self, type_name, bottoms, settings="", *, tops=1, weighted=None, in_place=False):
        """Add a layer whose first `weighted` tops (by default, all) get random diffs."""
        weighted = tops if weighted is None else weighted
        weights = "".join(f" loss_weight: {int(index < weighted)}" for index in range(tops))
        self.layer(type_name, bottoms, settings + weights, tops=tops, in_place=in_place)

    def _add(self, name, type_name, bottoms, tops, settings):
        blobs = [*(f'bottom: "{b}"' for b in bottoms), *(f'top: "{t}"' for t in tops)]
        self.lines.append(
            f'layer {{ name: "{name}" type: "{type_name}" {" ".join(blobs)} {settings} }}'
        )

    @property
    def text(self):
        return "\n".join(self.lines) + "\n"

    def save(self, folder):
        folder.mkdir(parents=True)
        (folder / "net.prototxt").write_text(self.text)
        np.savez(folder / "inputs.npz", phase=self.phase, **self.inputs)
