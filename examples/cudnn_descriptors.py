"""Describe AlexNet's grouped conv2 to cuDNN, list its engines and, given a GPU, run it.

Needs the `cuda` extra. Everything but the last step works without a GPU.
"""

import numpy as np

import cudnn_ctypes as cudnn

INPUT, FILTERS, PAD, GROUPS = (4, 96, 27, 27), (256, 48, 5, 5), 2, 2


def describe() -> None:
    x, w = cudnn.TensorDescriptor(INPUT), cudnn.FilterDescriptor(FILTERS)
    convolution = cudnn.ConvolutionDescriptor(pad=PAD, groups=GROUPS)
    print(f"cuDNN {cudnn.version()}", x, w, convolution, sep="\n")
    print("output:", convolution.output_shape(x, w))
    for name, engines in cudnn.engines(x, w, convolution, device="h100").items():
        exact = [engine for engine in engines if not engine.rejected]
        print(
            f"{name}: {len(exact)} of {len(engines)} engines for an H100 are exact float32; "
            f"the first is {exact[0].name}, with {exact[0].workspace_bytes} bytes of workspace"
        )


def run(handle: cudnn.Handle) -> None:
    random = np.random.default_rng(0)
    x, w = random.random(INPUT, np.float32), random.random(FILTERS, np.float32)
    convolution = cudnn.Convolution(handle, INPUT, FILTERS, pad=PAD, groups=GROUPS)
    y = cudnn.DeviceArray(convolution.output_shape)
    convolution.forward(cudnn.DeviceArray.from_numpy(x), cudnn.DeviceArray.from_numpy(w), y)

    # The last filter belongs to the second group, so it sees the second half of the channels.
    result, expected = y.to_numpy()[0, -1, PAD, PAD], (x[0, 48:, :5, :5] * w[-1]).sum()
    np.testing.assert_allclose(result, expected, rtol=1e-5)
    print(f"On {handle.device.name}, y[0, -1, {PAD}, {PAD}] = {result:.3f} matches numpy.")


def main() -> None:
    describe()
    try:
        handle = cudnn.Handle()
    except cudnn.UnavailableError as error:
        print(f"Nothing is run. {error}")
    else:
        run(handle)


if __name__ == "__main__":
    main()
