"""Small nets as text, with random weights."""

import numpy as np

import caffelite


def inputs(**shapes):
    return "".join(
        f'layer {{ name: "{name}" type: "Input" top: "{name}" '
        f"input_param {{ shape {{ dim: {list(shape)} }} }} }}\n"
        for name, shape in shapes.items()
    )


def layer(type, bottoms, tops, settings="", name=None):
    """Blob names are separated by spaces. The layer is called after its first top."""
    blobs = [f'bottom: "{blob}"' for blob in bottoms.split()]
    blobs += [f'top: "{blob}"' for blob in tops.split()]
    name = name or tops.split()[0]
    return f'layer {{ name: "{name}" type: "{type}" {" ".join(blobs)} {settings} }}\n'


def save_random_model(text, folder):
    """The paths of a prototxt and a caffemodel. Statistics are positive, other weights signed."""
    net, generator = caffelite.Net(text), np.random.default_rng(1)
    for built in net.layers:
        for index, blob in enumerate(built.blobs):
            low = 0.5 if index in built.frozen_params else -1
            blob.data[...] = generator.uniform(low, 1, blob.shape)
    prototxt, caffemodel = folder / "net.prototxt", folder / "net.caffemodel"
    prototxt.write_text(text)
    net.save(caffemodel)
    return str(prototxt), str(caffemodel)


def ssd(height=24, width=32, classes=3, detection="keep_top_k: 20 confidence_threshold: 0.4"):
    """A detector with two heads, laid out as the published ones are."""
    text = inputs(data=(1, 3, height, width))
    for source, name, stride in (("data", "fine", 4), ("fine", "coarse", 2)):
        conv = "convolution_param {{ num_output: {} kernel_size: 3 pad: 1 stride: {} }}".format
        text += layer("Convolution", source, name, conv(8, stride))
        text += layer("ReLU", name, name, name=f"{name}_relu")
        norm = "norm_param { across_spatial: false channel_shared: false }"
        text += layer("Normalize", name, f"{name}_norm", norm)
        for part, values in (("loc", 4), ("conf", classes)):
            head = f"{name}_{part}"
            text += layer("Convolution", f"{name}_norm", head, conv(3 * values, 1))
            text += layer("Permute", head, f"{head}_perm", "permute_param { order: [0, 2, 3, 1] }")
            text += layer("Flatten", f"{head}_perm", f"{head}_flat")
        variance = "variance: [0.1, 0.1, 0.2, 0.2] clip: false"
        priors = f"prior_box_param {{ min_size: {32 // stride} aspect_ratio: 2 {variance} }}"
        text += layer("PriorBox", f"{name} data", f"{name}_priors", priors)
    text += layer("Concat", "fine_loc_flat coarse_loc_flat", "loc")
    text += layer("Concat", "fine_conf_flat coarse_conf_flat", "conf")
    text += layer("Concat", "fine_priors coarse_priors", "priors", "concat_param { axis: 2 }")
    text += layer(
        "Reshape", "conf", "rows", f"reshape_param {{ shape {{ dim: [0, -1, {classes}] }} }}"
    )
    text += layer("Softmax", "rows", "softmax", "softmax_param { axis: 2 }")
    text += layer("Flatten", "softmax", "scores")
    settings = f"""detection_output_param {{ num_classes: {classes} code_type: CENTER_SIZE
        share_location: true background_label_id: 0 {detection}
        nms_param {{ nms_threshold: 0.45 top_k: 50 }} }}"""
    return text + layer("DetectionOutput", "loc scores priors", "detection_out", settings)
