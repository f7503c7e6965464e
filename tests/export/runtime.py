"""Runs an export in ONNX Runtime, and the model itself in a Net."""

import numpy as np
import onnx
import onnxruntime

import caffelite
from tests.small_nets import save_random_model


class Exported:
    def __init__(self, text, folder, **options):
        self.files, path = save_random_model(text, folder), folder / "net.onnx"
        caffelite.export_onnx(*self.files, path, **options)
        onnx.checker.check_model(path, full_check=True)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, settings)
        self.inputs = {entry.name: entry.shape for entry in self.session.get_inputs()}
        self.outputs = {entry.name: entry.shape for entry in self.session.get_outputs()}

    def assert_matches_net(self, **arrays):
        arrays = {name: np.asarray(array, np.float32) for name, array in arrays.items()}
        net = caffelite.Net(*self.files)
        for name, array in arrays.items():
            net.blobs[name].reshape(array.shape)
            net.blobs[name].data[...] = array
        net.forward()
        for name, got in zip(self.outputs, self.session.run(None, arrays), strict=True):
            want = net.blobs[name].data
            assert got.shape == want.shape
            # The bound that `--check` promises.
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max(initial=0))
        return net


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)
