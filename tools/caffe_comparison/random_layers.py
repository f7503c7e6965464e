"""For each layer type, a function that puts one layer with random settings into a trial.

They steer clear of Caffe's known bugs, but not of every setting that it refuses.
"""

import math

import numpy as np

from caffe_comparison.trial import block, dims

BUILDERS = {}


def builds(*type_names):
    def decorate(builder):
        BUILDERS.update(dict.fromkeys(type_names, builder))
        return builder

    return decorate


@builds("AbsVal", "BNLL", "ELU", "Exp", "ReLU", "Sigmoid", "TanH", "Threshold", "Dropout")
def activation(t, kind):
    settings = {
        "ELU": block("elu", alpha=t.maybe(t.real(0, 2))),
        "Exp": block("exp", base=t.maybe(t.real(0.5, 3)), scale=t.real(-1, 1), shift=t.real(-1, 1)),
        "ReLU": block("relu", negative_slope=t.maybe(t.real(0, 1))),
        "Threshold": block("threshold", threshold=t.maybe(t.real(-1, 1))),
        "Dropout": "phase: TEST " + block("dropout", dropout_ratio=t.real(0, 0.9)),
    }.get(kind, "")
    in_place = kind not in ("AbsVal", "BNLL") and t.coin()
    weighted = int(kind != "Threshold")
    t.last(kind, [t.variable(t.shape())], settings, weighted=weighted, in_place=in_place)


@builds("Log", "Power")
def on_positive_values(t, kind):
    own = {"base": t.maybe(t.real(1.5, 10))}
    if kind == "Power":
        own = {"power": t.pick(0, 1, 2, t.real(-2, 3))}
    settings = block(
        kind.lower(), scale=t.maybe(t.real(0.1, 2)), shift=t.maybe(t.real(0, 1)), **own
    )
    t.last(kind, [t.variable(t.shape(), 0.2, 3)], settings)


@builds("PReLU")
def prelu(t, kind):
    t.last(
        kind,
        [t.variable(t.shape(2, 4))],
        block("prelu", channel_shared=t.coin()),
        in_place=t.coin(),
    )


@builds("Scale", "Bias")
def broadcast(t, kind):
    shape = t.shape()
    axis = t.number(0, len(shape) - 1)
    count = t.number(-1, len(shape) - axis)
    bottoms = [t.variable(shape)]
    if t.coin():
        bottoms.append(t.variable(shape[axis : axis + max(count, 0)]))
    bias_term = t.coin() if kind == "Scale" else None
    settings = block(
        kind.lower(), axis=t.spelled(axis, len(shape)), num_axes=count, bias_term=bias_term
    )
    t.last(kind, bottoms, settings, in_place=t.coin())


@builds("Eltwise")
def eltwise(t, kind):
    shape, count, operation = t.shape(), t.number(2, 4), t.pick("SUM", "PROD", "MAX")
    coeff = t.maybe([t.real(-2, 2) for _ in range(count)]) if operation == "SUM" else None
    settings = block("eltwise", operation=operation, coeff=coeff, stable_prod_grad=t.coin())
    t.last(kind, [t.variable(shape) for _ in range(count)], settings)


@builds("BatchNorm")
def batch_norm(t, kind):
    shape = t.shape(2)
    shape[0] += 3
    settings = block(
        "batch_norm",
        use_global_stats=t.maybe(t.coin()),
        moving_average_fraction=t.maybe(t.real(0, 1)),
        eps=t.maybe(t.real(0.01, 1)),
    )
    t.last(kind, [t.variable(shape)], settings, in_place=t.coin())


@builds("MVN")
def mvn(t, kind):
    shape = t.shape(3, 4)
    shape[2] += 3
    settings = block("mvn", normalize_variance=t.coin(), across_channels=t.coin())
    t.last(kind, [t.variable(shape)], settings)


@builds("LRN")
def lrn(t, kind):
    settings = block(
        "lrn",
        local_size=t.pick(1, 3, 5, 7, 11),
        alpha=t.real(0, 2),
        beta=t.maybe(t.real(0, 2)),
        k=t.maybe(t.real(0.5, 3)),
        norm_region=t.maybe("WITHIN_CHANNEL"),
    )
    t.last(kind, [t.variable(t.shape(4, 4))], settings)


@builds("Softmax", "Reduction", "Tile", "Flatten", "ArgMax")
def along_an_axis(t, kind):
    shape = t.shape()
    axis = t.number(0, len(shape) - 1)
    fields = {
        "Softmax": {},
        "Reduction": {"operation": t.pick("SUM", "ASUM", "SUMSQ", "MEAN"), "coeff": t.real(-2, 2)},
        "Tile": {"tiles": t.number(1, 3)},
        "Flatten": {"end_axis": t.spelled(t.number(axis, len(shape) - 1), len(shape))},
        "ArgMax": {"top_k": t.number(1, shape[axis]), "out_max_val": t.coin()},
    }[kind]
    whole_items = kind == "ArgMax" and axis > 0 and t.coin()
    settings = block(
        kind.lower(), axis=None if whole_items else t.spelled(axis, len(shape)), **fields
    )
    t.last(kind, [t.variable(shape)], settings, weighted=int(kind != "ArgMax"))


@builds("Reshape")
def reshape(t, kind):
    shape = t.shape()
    start = t.number(0, len(shape))
    stop = t.number(start, len(shape))
    new = [*map(int, t.rng.permutation(shape[start:stop])), *[1] * t.number(0, 1)]
    new = [
        0 if [size] == shape[at : at + 1] and t.coin() else size
        for at, size in enumerate(new, start)
    ]
    if new and t.coin():
        new[t.number(0, len(new) - 1)] = -1
    axis = t.spelled(start, len(shape) + 1)
    t.last(
        kind,
        [t.variable(shape)],
        block("reshape", shape=dims(new), axis=axis, num_axes=stop - start),
    )


@builds("Concat", "Slice")
def partition(t, kind):
    shape = t.shape()
    axis, sizes = t.number(0, len(shape) - 1), [t.number(1, 9) for _ in range(t.number(1, 4))]
    spelled = t.spelled(axis, len(shape))

    def part(size):
        return t.variable([*shape[:axis], size, *shape[axis + 1 :]])

    if kind == "Concat":
        t.last(kind, list(map(part, sizes)), block("concat", axis=spelled))
    else:
        points = t.maybe(np.cumsum(sizes)[:-1].tolist())
        whole = part(sum(sizes) if points else sizes[0] * len(sizes))
        t.last(kind, [whole], block("slice", axis=spelled, slice_point=points), tops=len(sizes))


@builds("Crop")
def crop(t, kind):
    model = t.shape()
    axis = t.number(0, len(model) - 1)
    offsets = [t.number(0, 2) for _ in range(t.pick(0, 1, len(model) - axis))]
    bottoms = [t.variable([size + t.number(2, 3) for size in model]), t.constant(np.ones(model))]
    t.last(kind, bottoms, block("crop", axis=t.spelled(axis, len(model)), offset=offsets))


@builds("Split", "Silence")
def fan(t, kind):
    t.last(kind, [t.variable(t.shape())], tops=t.number(1, 3) if kind == "Split" else 0)


@builds("Parameter", "DummyData", "Input")
def source(t, kind):
    shape = dims(t.shape(0))
    settings = {
        "Parameter": block("parameter", shape=shape),
        "DummyData": block("dummy_data", shape=shape, data_filler=f"{{ value: {t.real(-1, 1)} }}"),
        "Input": block("input", shape=shape),
    }[kind]
    t.last("TanH", [t.layer(kind, [], settings)])


@builds("Embed")
def embed(t, kind):
    rows = t.number(1, 9)
    settings = block("embed", input_dim=rows, num_output=t.number(1, 9), bias_term=t.coin())
    t.last(kind, [t.labels(rows, t.shape(1, 3))], settings)


@builds("BatchReindex")
def batch_reindex(t, kind):
    shape = t.shape()
    t.last(kind, [t.variable(shape), t.labels(shape[0], [t.number(1, 9)])])


@builds("Filter")
def filter_items(t, kind):
    items, count = t.number(1, 6), t.number(1, 3)
    selector = t.rng.integers(0, 2, items)
    selector[t.number(0, items - 1)] = 1
    bottoms = [t.variable([items, *t.shape(0, 3)]) for _ in range(count)]
    t.last(kind, [*bottoms, t.constant(selector.reshape(items, *[1] * t.number(0, 3)))], tops=count)


@builds("Pooling")
def pooling(t, kind):
    shape, method = [*t.shape(2, 2), t.number(3, 13), t.number(3, 13)], t.pick("MAX", "AVE")
    fields = {"global_pooling": True}
    if t.number(0, 5):
        fields = {}
        for side in "hw":
            kernel = fields[f"kernel_{side}"] = t.number(1, 4)
            fields[f"stride_{side}"] = t.number(1, kernel)  # A longer one can leave the image.
            fields[f"pad_{side}"] = t.pick(0, t.number(0, kernel - 1))
    tops = t.number(1, 2) if method == "MAX" else 1
    t.last(
        kind, [t.variable(shape)], block("pooling", pool=method, **fields), tops=tops, weighted=1
    )


@builds("SPP")
def spp(t, kind):
    shape = [*t.shape(2, 2), t.number(4, 21), t.number(4, 21)]
    t.last(
        kind,
        [t.variable(shape)],
        block("spp", pyramid_height=t.number(1, 3), pool=t.pick("MAX", "AVE")),
    )


@builds("Convolution", "Deconvolution", "Im2col")
def convolution(t, kind):
    rank, group = t.pick(1, 2, 2, 2, 2, 3), 1 if kind == "Im2col" else t.pick(1, 1, 2, 3, 9)
    batch = t.pick(*[[t.number(1, 3)]] * 5, [2, 2])
    channels, outputs = (group * t.pick(1, 1, 2, 3, 8, 17) for _ in range(2))
    shape = [*batch, channels, *(t.number(5, 7 if rank == 3 else 14) for _ in range(rank))]

    def per_axis(*options):
        return [t.pick(*options) for _ in range(t.pick(1, rank))]

    settings = block(
        "convolution",
        num_output=outputs,
        group=group,
        axis=len(batch),
        bias_term=t.coin(),
        kernel_size=per_axis(1, 2, 3, 3, 3, 4, 5),
        stride=t.maybe(per_axis(1, 2, 3)),
        pad=t.maybe(per_axis(0, 1, 1, 2)),
        dilation=t.maybe(per_axis(1, 1, 2)),
    )
    pairs = 1 if kind == "Im2col" else t.pick(1, 1, 1, 2)
    t.last(kind, [t.variable(shape) for _ in range(pairs)], settings, tops=pairs)


@builds("InnerProduct")
def inner_product(t, kind):
    shape = t.shape()
    settings = block(
        "inner_product",
        num_output=t.number(1, 35),
        axis=t.spelled(t.number(0, len(shape) - 1), len(shape)),
        bias_term=t.coin(),
        transpose=t.coin(),
    )
    t.last(kind, [t.variable(shape)], settings)


@builds("LSTM", "RNN")
def recurrent(t, kind):
    steps, streams, width = (t.number(1, 5) for _ in range(3))
    bottoms = [t.variable([steps, streams, *t.shape(1, 2)]), t.labels(2, [steps, streams])]
    if t.coin():
        bottoms.append(t.variable([streams, *t.shape(1, 2)]))
    # Caffe passes no gradient through exposed states, so they are constants and unweighted tops.
    exposed = t.pick(0, 2 if kind == "LSTM" else 1)
    bottoms += [t.constant(t.rng.normal(size=(1, streams, width))) for _ in range(exposed)]
    settings = block("recurrent", num_output=width, expose_hidden=exposed > 0)
    t.last(kind, bottoms, settings, tops=1 + exposed, weighted=1)


@builds("LSTMUnit")
def lstm_unit(t, kind):
    streams, width = t.number(1, 5), t.number(1, 9)
    bottoms = [t.variable([1, streams, size]) for size in (width, 4 * width)]
    t.last(kind, [*bottoms, t.labels(2, [1, streams])], tops=2)


def loss_settings(t, kind):
    normalization = t.pick(None, None, "FULL", "VALID", "BATCH_SIZE", "NONE")
    ignored = t.maybe(t.number(0, 1))
    normalize = None if kind == "InfogainLoss" else t.maybe(t.coin())
    return block("loss", ignore_label=ignored, normalization=normalization, normalize=normalize)


@builds("SoftmaxWithLoss", "InfogainLoss", "Accuracy")
def per_position(t, kind):
    shape = t.shape(2, 4)
    axis = t.number(1, len(shape) - 1)
    classes, spelled = shape[axis], t.spelled(axis, len(shape))
    labels = t.rng.integers(0, classes, shape[:axis] + shape[axis + 1 :])
    bottoms = [t.variable(shape), t.constant(labels)]
    if kind == "Accuracy":
        ignored = t.maybe(int(labels.flat[0]) + 1)  # Caffe gives NaN if all are ignored.
        settings = block("accuracy", axis=spelled, top_k=t.number(1, classes), ignore_label=ignored)
        t.last(kind, bottoms, settings, tops=t.number(1, 2), weighted=0)
    elif kind == "InfogainLoss":
        matrix = t.constant(t.rng.random((1, 1, classes, classes)))
        t.last(
            kind,
            [*bottoms, matrix],
            f"{block('infogain_loss', axis=spelled)} {loss_settings(t, kind)}",
        )
    else:
        t.last(kind, bottoms, f"{block('softmax', axis=spelled)} {loss_settings(t, kind)}")


@builds("HingeLoss", "MultinomialLogisticLoss")
def per_item(t, kind):
    shape, is_hinge = t.shape(2, 4), kind == "HingeLoss"
    scores = t.variable(shape) if is_hinge else t.variable(shape, 0.01, 1)
    settings = block("hinge_loss", norm=t.pick("L1", "L2")) if is_hinge else ""
    t.last(kind, [scores, t.labels(math.prod(shape[1:]), shape[:1])], settings)


@builds("SigmoidCrossEntropyLoss")
def sigmoid_loss(t, kind):
    shape = t.shape()
    targets = t.labels(2, shape) if t.coin() else t.constant(t.rng.random(shape))
    t.last(kind, [t.variable(shape), targets], loss_settings(t, kind))


@builds("EuclideanLoss")
def euclidean_loss(t, kind):
    shape = t.shape(1, 4)
    t.last(kind, [t.variable(shape), t.variable(t.pick(shape, [shape[0], math.prod(shape[1:])]))])


@builds("ContrastiveLoss")
def contrastive_loss(t, kind):
    shape = t.shape(2, 2)
    settings = block("contrastive_loss", margin=t.real(0.5, 6), legacy_version=t.coin())
    t.last(kind, [t.variable(shape), t.variable(shape), t.labels(2, shape[:1])], settings)
