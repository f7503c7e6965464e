import numpy as np

from tests.net.prototxt import conv, inputs, make_net


def test_gpu_mode_stays_in_float32_and_says_so(caplog):
    net = make_net(inputs("x", 1, 8, 4, 4) + conv("a", "x", 8, 1) + conv("y", "a", 8, 1))
    exact = net.forward()["y"].copy()
    net.set_precision("int8", net.calibrate([{"x": net.blobs["x"].data.copy()}]))
    np.testing.assert_array_equal(net.forward()["y"], exact)
    assert caplog.text.count("GPU mode stays in float32") == 1
