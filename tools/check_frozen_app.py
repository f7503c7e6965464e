"""Freezes an app with PyInstaller and no options, in the working directory, and runs it.

caffelite must be installed from a wheel, since that is what declares its hooks.
"""

import subprocess
import sys
from pathlib import Path

APP = """
import sys
import numpy as np
import caffelite, caffelite.cli

assert sys.frozen
assert {"Convolution", "PriorBox"} <= set(caffelite.layer_type_list())
assert caffelite.cli.main([]) == 0
assert caffelite.cli.main(["demo", "-folder=demo", "-iterations=20", "-minloglevel=1"]) == 0

net = caffelite.dnn.readNetFromCaffe("demo/deploy.prototxt", "demo/lenet_iter_20.caffemodel")
net.setInput(caffelite.dnn.blobFromImage(np.zeros((28, 28), np.uint8)))
assert abs(net.forward().sum() - 1) < 1e-5

caffelite.install_as_caffe()
from caffe.proto import caffe_pb2
assert caffe_pb2.TEST == 1
print("The frozen app works.")
"""

if __name__ == "__main__":
    Path("app.py").write_text(APP, "utf-8")
    subprocess.run([sys.executable, "-m", "PyInstaller", "--log-level=WARN", "app.py"], check=True)
    subprocess.run([str(Path("dist/app/app").absolute())], check=True)
