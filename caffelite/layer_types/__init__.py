"""The built-in layers, one family per module. A module is imported when a net first needs it."""

from caffelite.core.registry import create_layer, declare_modules, layer_type_list, register_layer
from caffelite.layer_types import forks  # noqa: F401 (declares its own modules)

__all__ = ["create_layer", "layer_type_list", "register_layer"]

declare_modules(
    __name__,
    accuracy="Accuracy",
    activations="BNLL Clip ELU Sigmoid Swish TanH Threshold",
    arithmetic="AbsVal Exp Log Power",
    batch_norm="BatchNorm",
    class_losses="HingeLoss InfogainLoss MultinomialLogisticLoss",
    concat="Concat Slice",
    convolution="Convolution Deconvolution Im2col",
    crop="Crop",
    data="Data HDF5Data ImageData MemoryData WindowData",
    distance_losses="ContrastiveLoss EuclideanLoss",
    dropout="Dropout",
    eltwise="Eltwise",
    gradient_scaler="GSL GradientScaler",
    hdf5_output="HDF5Output",
    inner_product="InnerProduct",
    inputs="DummyData Input Parameter",
    lrn="LRN",
    mvn="MVN",
    pooling="Pooling",
    python="Python",
    rectifiers="PReLU ReLU",
    recurrent="LSTM LSTMUnit RNN",
    reductions="ArgMax Reduction",
    reshaping="Flatten Reshape",
    scale="Bias Scale",
    selection="BatchReindex Embed Filter",
    sigmoid_loss="SigmoidCrossEntropyLoss",
    silence="Silence",
    softmax="Softmax",
    softmax_losses="SoftmaxWithLoss",
    split="Split",
    spp="SPP",
    tile="Tile",
)
