"""Settings of vendors' forks that choose how a model runs, not what it computes.

The schema lacks them. The parser skips them, whatever their values, and logs their names.
"""

from __future__ import annotations

_PRECISIONS = ("forward_type", "backward_type", "forward_math", "backward_math")
_READERS = ("threads", "parser_threads", "cache", "precache")

_BY_MESSAGE = {
    "NetParameter": {
        *(f"default_{name}" for name in _PRECISIONS),  # NVCaffe
        *("default_conv_algos_override", "default_cudnn_math_override", "eltwise_mem_sharing"),
        *("global_grad_scale", "global_grad_scale_adaptive", "reduce_buckets"),
        "multinode",  # Intel
        *("mem_param", "richness"),  # TSN
    },
    "LayerParameter": {
        *_PRECISIONS,  # NVCaffe
        *("cudnn_math_override", "debug"),
        *("quantization_param", "multinode"),  # Intel
        *("mn_activation_param", "mn_grad_compress_param"),
        "reshape_every_iter",  # FlowNet
    },
    "SolverParameter": {
        *("solver_data_type", "store_blobs_in_old_format", "per_parameter_reduce"),  # NVCaffe
        "richness",  # TSN
    },
    "ConvolutionParameter": {
        *("cudnn_convolution_algo_seeker", "conv_algos_override"),  # NVCaffe
        "conv_algorithm",  # Intel
    },
    "DataParameter": {*_READERS},
    "ImageDataParameter": {*_READERS},
    "TransformationParameter": {"use_gpu_transform"},
}

ENGINES = frozenset({"MKL2017", "MKLDNN", "MLU"})
"""Values of `engine` beyond Caffe's own."""


def is_vendor_setting(message_name: str, field_name: str) -> bool:
    return field_name == "engine" or field_name in _BY_MESSAGE.get(message_name, ())
