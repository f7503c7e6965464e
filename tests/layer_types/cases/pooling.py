import numpy as np

from tests.layer_types.cases.case import Case, spaced, tabulate, uniform


def maximum(window, places, area):
    return window.max()


def place_of_maximum(window, places, area):
    return places.flat[window.argmax()]


def average(window, places, area):
    return window.sum() / area


def expectation(window, places, area):
    return (window**2).sum() / window.sum()


def pool(x, method, windows, kernel, stride, pad):
    """The numbers of windows are stated in the table, not computed."""
    kernel, stride, pad = (np.resize(setting, 2) for setting in (kernel, stride, pad))
    size = np.array(x.shape[2:])
    places = np.arange(size.prod()).reshape(size)

    def element(n, c, *position):
        start = np.array(position) * stride - pad
        stop = np.minimum(start + kernel, size + pad)
        part = tuple(map(slice, np.maximum(start, 0), stop))
        return (
            method(x[n, c][part], places[part], np.prod(stop - start)) if places[part].size else 0
        )

    return tabulate((*x.shape[:2], *windows), element)


def pooling(settings, size, methods, windows, kernel, stride=1, pad=0, draw=spaced, phase="TRAIN"):
    return Case(
        "Pooling",
        f"pooling_param {{ {settings} }}",
        [draw(2, 2, *size)],
        lambda x: tuple(pool(x, method, windows, kernel, stride, pad) for method in methods),
        tops=len(methods),
        phase=phase,
    )


def pyramid(method, *levels):
    """Each level is its bins each way, its kernel and its pad."""

    def reference(x):
        tops = [pool(x, method, (n, n), kernel, kernel, pad) for n, kernel, pad in levels]
        return tops[0] if len(tops) == 1 else np.hstack([y.reshape(len(x), -1) for y in tops])

    return reference


def positive(*shape):
    return uniform(0.5, 2, *shape)


MAX, MASKED, AVE = [maximum], [maximum, place_of_maximum], [average]
THREE_BY_TWO = "kernel_size: 3 stride: 2"
RECTANGLE = "kernel_h: 3 kernel_w: 2 stride_h: 1 stride_w: 2 pad_h: 1 pad_w: 0"

CASES = [
    pooling("kernel_size: 2 stride: 2", (4, 4), MAX, (2, 2), 2, 2),
    pooling(THREE_BY_TWO, (4, 5), MASKED, (2, 2), 3, 2),
    pooling(THREE_BY_TWO + " round_mode: FLOOR", (4, 6), MAX, (1, 2), 3, 2),
    pooling(THREE_BY_TWO + " ceil_mode: false pad: 1 pool: AVE", (4, 5), AVE, (2, 3), 3, 2, 1),
    pooling(THREE_BY_TWO + " pad: 1 pool: AVE", (4, 5), AVE, (3, 3), 3, 2, 1),
    pooling("kernel_size: 2 stride: 2 pad: 1", (3, 4), MAX, (2, 3), 2, 2, 1),
    pooling(RECTANGLE, (3, 5), MASKED, (3, 3), (3, 2), (1, 2), (1, 0)),
    pooling(RECTANGLE + " pool: AVE", (3, 5), AVE, (3, 3), (3, 2), (1, 2), (1, 0)),
    pooling("global_pooling: true", (3, 4), MAX, (1, 1), (3, 4)),
    pooling("global_pooling: true pool: AVE", (3, 4), AVE, (1, 1), (3, 4)),
    # The last windows lie wholly outside; Caffe gives -FLT_MAX and NaN there.
    pooling("kernel_size: 1 stride: 2", (4, 3), MAX, (3, 2), 1, 2),
    pooling("kernel_size: 1 stride: 2 pool: AVE", (4, 3), AVE, (3, 2), 1, 2),
    pooling(
        THREE_BY_TWO + " pool: STOCHASTIC", (4, 5), [expectation], (2, 2), 3, 2, 0, positive, "TEST"
    ),
    Case(
        "SPP",
        "spp_param { pyramid_height: 1 }",
        [spaced(2, 2, 3, 4)],
        pyramid(maximum, (1, (3, 4), 0)),
    ),
    Case(
        "SPP",
        "spp_param { pyramid_height: 3 }",
        [spaced(1, 2, 7, 4)],
        pyramid(maximum, (1, (7, 4), 0), (2, (4, 2), (1, 0)), (4, (2, 1), (1, 0))),
    ),
    Case(
        "SPP",
        "spp_param { pyramid_height: 2 pool: AVE }",
        [(2, 2, 4, 5)],
        pyramid(average, (1, (4, 5), 0), (2, (2, 3), (0, 1))),
    ),
    Case(
        "SPP",
        "spp_param { pyramid_height: 2 pool: STOCHASTIC }",
        [positive(1, 2, 4, 4)],
        pyramid(expectation, (1, 4, 0), (2, 2, 0)),
        phase="TEST",
    ),
]
