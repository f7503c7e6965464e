import numpy as np

from tests.layer_types.cases.case import Case, fixed, labels, spaced, tabulate

SHAPE = (2, 3, 2, 3)


def reshaped(type_name, settings, *result):
    settings = f"{type_name.lower()}_param {{ {settings} }}"
    return Case(type_name, settings, [SHAPE], lambda x: x.reshape(result))


def reduction(settings, reference):
    return Case("Reduction", f"reduction_param {{ {settings} }}", [spaced(2, 3, 4)], reference)


def argmax(settings, reference):
    return Case("ArgMax", f"argmax_param {{ {settings} }}", [spaced(*SHAPE)], reference)


def best_two_of_each_item(x):
    ranked = [sorted(enumerate(item.flat), key=lambda entry: -entry[1]) for item in x]
    return tabulate((2, 2, 2, 1), lambda n, part, rank, _: ranked[n][rank][part])


def embedding(indices, weights, bias=0):
    return np.eye(len(weights))[indices.astype(int)] @ weights + bias


CASES = [
    Case("Split", "", [SHAPE], lambda x: (x, x, x), tops=3),
    Case("Concat", "", [SHAPE, (2, 1, 2, 3), (2, 2, 2, 3)], lambda *x: np.hstack(x)),
    Case("Concat", "concat_param { concat_dim: 0 }", [(2, 3), (1, 3)], lambda *x: np.vstack(x)),
    Case("Concat", "concat_param { axis: -1 }", [(2, 2, 3), (2, 2, 1)], lambda *x: np.dstack(x)),
    Case("Concat", "", [SHAPE], lambda x: x),
    Case("Slice", "", [(2, 4, 2, 2)], lambda x: (x[:, :2], x[:, 2:]), tops=2),
    Case(
        "Slice",
        "slice_param { axis: -1 slice_point: [1,4] }",
        [(3, 2, 6)],
        lambda x: (x[..., :1], x[..., 1:4], x[..., 4:]),
        tops=3,
    ),
    reshaped("Flatten", "", 2, 18),
    reshaped("Flatten", "axis: 0 end_axis: -2", 12, 3),
    reshaped("Reshape", "shape { dim: [0,-1,0] }", 2, 9, 2),
    reshaped("Reshape", "shape { dim: [6,1] } axis: 1 num_axes: 2", 2, 6, 1, 3),
    reshaped("Reshape", "shape { dim: 1 } axis: -1", 2, 3, 2, 3, 1),
    Case("Crop", "", [(2, 2, 4, 3), (1, 1, 2, 2)], lambda x, _: x[:, :, :2, :2]),
    Case(
        "Crop",
        "crop_param { axis: 1 offset: [1,0,2] }",
        [(2, 3, 2, 4), (1, 2, 1, 2)],
        lambda x, _: x[:, 1:, :1, 2:],
    ),
    Case("Tile", "tile_param { tiles: 3 }", [(2, 2, 3)], lambda x: np.hstack([x, x, x])),
    Case("Tile", "tile_param { tiles: 2 axis: 0 }", [(2, 3)], lambda x: np.vstack([x, x])),
    reduction("", np.sum),
    reduction("operation: MEAN axis: 1 coeff: 2", lambda x: 2 * x.mean(axis=(1, 2))),
    reduction("operation: ASUM axis: -1", lambda x: np.linalg.norm(x, 1, axis=2)),
    reduction("operation: SUMSQ axis: 1 coeff: -0.5", lambda x: np.einsum("nij,nij->n", x, x) / -2),
    argmax("", lambda x: x.reshape(2, 1, -1, 1).argmax(axis=2, keepdims=True)),
    argmax("top_k: 2 out_max_val: true", best_two_of_each_item),
    argmax("top_k: 2 axis: 1", lambda x: np.argsort(-x, axis=1)[:, :2]),
    argmax("axis: -1 out_max_val: true", lambda x: x.max(axis=3, keepdims=True)),
    Case("Embed", "embed_param { input_dim: 4 num_output: 3 }", [labels(3, 2, 4)], embedding),
    Case(
        "Embed",
        "embed_param { input_dim: 3 num_output: 2 bias_term: false }",
        [labels(3, 5)],
        embedding,
    ),
    Case(
        "BatchReindex", "", [(3, 2, 2), fixed([2, 0, 2, 2])], lambda x, _: [x[2], x[0], x[2], x[2]]
    ),
    Case(
        "Filter",
        "",
        [(4, 2, 3), (4,), fixed([[0], [1], [0], [-2]])],
        lambda a, b, _: (a[1::2], b[1::2]),
        tops=2,
    ),
    Case("Parameter", "parameter_param { shape { dim: [2,3] } }", [], lambda weights: weights),
]
