"""train, test, time, summary, run and demo."""

import itertools
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from caffelite._kernels import runtime
from caffelite.cli import main
from caffelite.cli.demo import files as demo
from caffelite.gpu import mode
from caffelite.net import timing
from caffelite.net.engine import Engine
from tests.net.prototxt import conv, inputs, layer
from tests.solvers.helpers import (
    REGRESSION,
    command,
    files_here,
    make_solver,
    run,
    weights_in,
    weights_of,
    write_solver,
)

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def table_in(output):
    return {row[0]: row[1:] for row in (re.split(r"  +", line) for line in output.splitlines())}


def test_train_fine_tunes_from_several_files_with_level_and_stage(caplog):
    extra = """layer { name: "extra" type: "Bias" bottom: "x" top: "z"
                       include { stage: "a" stage: "b" min_level: 2 } }"""
    make_solver("random_seed: 7").net.save("first")
    other = make_solver('train_state { level: 2 stage: ["a", "b"] }', REGRESSION + extra).net
    other.params["extra"][0].data[...] = 3
    other.save("second")
    write_solver('max_iter: 0 train_state { stage: "a" }', REGRESSION + extra)
    assert command("train -solver solver.prototxt -weights first,second -level 2 -stage b") == 0
    np.testing.assert_array_equal(weights_in("m_iter_0.caffemodel"), weights_of(other))
    assert caplog.messages.count("Optimization Done.") == caplog.text.count("Finetuning") == 2


@pytest.mark.parametrize(
    ("settings", "flags", "expected"),
    [
        ("", [], []),
        ("solver_mode: CPU", [], []),
        ("solver_mode: GPU device_id: 2", [], [2, "gpu"]),
        ("solver_mode: CPU", ["-gpu", "3,1"], [3, "gpu"]),
        ("", ["-gpu", "all"], [0, "gpu"]),
    ],
)
def test_train_chooses_the_device(settings, flags, expected, monkeypatch, caplog):
    calls = []
    monkeypatch.setattr(mode, "set_device", calls.append)
    monkeypatch.setattr(mode, "set_mode_gpu", lambda: calls.append("gpu"))
    write_solver(f"max_iter: 1 {settings}")
    assert main(["train", "-solver", "solver.prototxt", *flags]) == 0
    assert calls == expected
    assert ("mpiexec" in caplog.text) == bool(flags)


def test_test_prints_each_batch_and_the_means(caplog):
    Path("net").write_text(REGRESSION.replace('top: "loss"', 'top: "loss" loss_weight: 2'))
    make_solver().net.save("weights")
    assert command("test -model net -weights weights -iterations 3") == 0
    batches = [float(x) for x in re.findall(r"Batch \d, loss = (\S+)", caplog.text)]
    numbers = re.fullmatch(
        r"Loss: (\S+)\nloss = (\S+) \(\* 2 = (\S+) loss\)", "\n".join(caplog.messages[-2:])
    )
    assert len(set(batches)) == 3
    expected = np.mean(batches) * np.array([2, 1, 2])
    assert list(map(float, numbers.groups())) == pytest.approx(expected, 1e-5)


def test_an_output_that_changes_size_has_no_mean(caplog):
    Path("net").write_text("""
    layer { name: "feed" type: "DummyData" top: "x" dummy_data_param {
      shape { dim: 30 dim: 1 } data_filler { type: "gaussian" } } }
    layer { name: "scale" type: "PReLU" bottom: "x" top: "y" prelu_param { channel_shared: true } }
    layer { name: "sign" type: "Threshold" bottom: "x" top: "keep" }
    layer { name: "some" type: "Filter" bottom: "y" bottom: "keep" top: "some" }
    """)
    make_solver(net=Path("net").read_text()).net.save("weights")
    assert command("test -model net -weights weights -iterations 5") == 0
    assert caplog.text.count('"some" has no mean') == 1


def test_time_has_caffes_lines_and_a_table(caplog, capsys):
    Path("net").write_text(REGRESSION)
    assert command("time -model net -iterations 2") == 0
    layers = re.findall(r"( {7}fit|    misfit|      feed)\t(\w+): (\S+) ms\.", caplog.text)
    forward = float(re.search(r"Average Forward pass: (\S+) ms\.", caplog.text)[1])
    assert [kind for _, kind, _ in layers] == ["forward", "backward"] * 3
    assert forward == pytest.approx(sum(float(ms) for *_, ms in layers[::2]), 1e-4)
    kind, kernel, ms, _, backward_kernel, *_ = table_in(capsys.readouterr().out)["fit"]
    assert (kind, float(ms)) == ("InnerProduct", pytest.approx(float(layers[2][2]), abs=1e-3))
    assert kernel[0].isalpha()
    assert backward_kernel[0].isalpha()


def test_time_runs_a_net_without_fillers_on_values_like_real_ones(monkeypatch):
    Path("net").write_text("""
    input: "x" input_dim: [1, 8, 9, 11] input: "im_info" input_dim: [1, 3, 1, 1]
    layer { name: "y" type: "Convolution" bottom: "x" top: "y"
      convolution_param { num_output: 32 kernel_size: 3 } }
    layer { name: "norm" type: "BatchNorm" bottom: "y" top: "y" }
    layer { name: "relu" type: "ReLU" bottom: "y" top: "y" }
    """)
    timed, profile = [], Engine.profile
    monkeypatch.setattr(Engine, "profile", lambda *a: timed.append(a[0]) or profile(*a))
    assert command("time -model net -phase TEST -iterations 1") == 0
    y = timed[0].blobs["y"].read()
    assert 0.3 < np.mean(y > 0) < 0.7
    assert 0.5 < y.max() < 10
    assert timed[0].blobs["im_info"].read().ravel().tolist() == [9, 11, 1]


def test_time_rates_a_kernel_by_all_the_layers_in_it(monkeypatch, capsys):
    monkeypatch.setattr(timing, "finished_time", itertools.count(step=1e-6).__next__)
    text = inputs("data", 1, 2, 50, 50) + conv("wide", "data", 8, 1)
    Path("net").write_text(text + conv("each", "wide", 8, 3, "group: 8") + conv("y", "each", 3, 1))
    monkeypatch.setattr(runtime, "num_threads", lambda: 2)
    assert command("time -model net -phase TEST -iterations 1") == 0
    rows = table_in(capsys.readouterr().out)
    flops = 2 * 50 * 50 * 8 * (2 + 9 + 3)
    # One tick of the clock for copying the input in, and one for the kernel.
    assert rows["wide"][1:4] == ["separable", "0.002", f"{flops / 2e3:.1f}"]
    assert rows["each"][1] == rows["y"][1] == "in wide"


def test_summary_counts_parameters_flops_and_memory(capsys):
    Path("net").write_text(r"""
    input: "x" input_dim: [2, 4, 5, 5] input: "cont" input_dim: [2, 6, 1, 1]
    layer { name: "down" type: "Convolution" bottom: "x" top: "down" param { name: "w" }
      convolution_param { num_output: 6 kernel_size: 3 group: 2 bias_term: false } }
    layer { name: "re\033lu" type: "ReLU" bottom: "down" top: "down" }
    layer { name: "up" type: "Deconvolution" bottom: "down" top: "up" param { name: "w" }
      convolution_param { num_output: 4 kernel_size: 3 group: 2 bias_term: false } }
    layer { name: "fc" type: "InnerProduct" bottom: "up" top: "fc"
      inner_product_param { num_output: 7 axis: 2 transpose: true } }
    """)
    assert command("summary net") == 0
    rows = table_in(capsys.readouterr().out)
    assert rows["down"] == ["Convolution", "2x6x3x3", "108", "3.89 k", "864 B"]
    assert rows[r"re\x1blu"] == ["ReLU", "2x6x3x3"]
    assert rows["up"] == ["Deconvolution", "2x4x5x5", "3.89 k", "800 B"]
    assert rows["fc"] == ["InnerProduct", "2x4x7", "182", "2.8 k", "952 B"]
    assert rows["Total"] == ["290", "10.6 k", "3.46 kB"]


def test_run_gives_a_script_caffe_its_arguments_its_folder_and_its_exit_status():
    Path("code").mkdir()
    Path("code/neighbour.py").write_text("from caffe.proto import caffe_pb2")
    Path("code/script.py").write_text(
        "import sys, caffe, neighbour\n"
        "caffe.log(f'{__name__} {caffe.__name__} {sys.argv}')\n"
        "sys.exit(7)"
    )
    output = run([sys.executable, "-m", "caffelite", "run", "code/script.py", "-h", "a"], status=7)
    assert "__main__ caffelite ['code/script.py', '-h', 'a']" in output


def test_run_lets_a_script_silence_the_log_move_to_its_folder_and_spawn_workers():
    Path("script.py").write_text("""if True:
        import multiprocessing, os
        os.environ["GLOG_minloglevel"] = "2"
        import caffe
        os.chdir(os.path.dirname(__file__))

        def work():
            from caffe.proto import caffe_pb2
            print("worker has", caffe.__name__, caffe_pb2.TEST)

        if __name__ == "__main__":
            caffe.log("noise")
            worker = multiprocessing.get_context("spawn").Process(target=work)
            worker.start()
            worker.join()
    """)
    assert (
        run([sys.executable, "-m", "caffelite", "run", "script.py"]) == "worker has caffelite 1\n"
    )


def test_run_shows_the_line_of_a_scripts_error():
    Path("script.py").write_text("import caffe\ncaffe.Net('absent.prototxt', caffe.TEST)")
    output = run([sys.executable, "-m", "caffelite", "run", "script.py"], status=1)
    assert re.search(r'script.py", line 2.*FileError: absent.prototxt', output, re.DOTALL)


def test_the_demo_learns_and_leaves_files_that_work(capsys, caplog):
    assert command("demo -iterations 60") == 0
    output = capsys.readouterr().out
    accuracy = float(re.search(r"did not train on: (\S+)%", output)[1])
    assert accuracy > 55  # Chance is 10.
    assert Image.open("caffelite-demo/predictions.png").width > 500
    os.chdir("caffelite-demo")
    assert "Zalando" in Path(demo.CREDIT).read_text()
    assert command(re.search(r"caffelite (test .*)", output)[1]) == 0
    assert float(caplog.messages[-2].split()[-1]) == pytest.approx(accuracy / 100)


def test_the_demo_never_touches_an_earlier_ones_folder(caplog):
    Path("caffelite-demo").mkdir()
    Path("caffelite-demo/solver.prototxt").write_text("edited")
    assert command("demo -folder caffelite-demo") == 1
    assert "in use" in caplog.text
    assert command("demo -iterations 1") == 0
    assert files_here("caffelite-demo") == {"solver.prototxt": b"edited"}
    assert Path("caffelite-demo-2/lenet_iter_1.caffemodel").exists()


def test_the_sample_is_small_and_holds_its_test_images_back():
    sample = demo.load_sample()
    assert Path(demo.__file__).with_name("fashion-mnist.npz").stat().st_size <= 2_000_000
    assert not {x.tobytes() for x in sample.train_images} & {
        x.tobytes() for x in sample.test_images
    }


def test_summary_shows_the_plan(capsys):
    text = (
        inputs("data", 1, 2, 6, 6) + conv("a", "data", 8, 1) + layer("re\\033lu", "ReLU", "a", "r")
    )
    text += layer("sum", "Eltwise", "a r") + layer("drop", "Dropout", "sum")
    Path("net").write_text(text)
    assert command("summary net --plan -phase TRAIN") == 0
    assert capsys.readouterr().out.splitlines() == [
        "compiled, 4 layers, with an arena of 2,304 bytes:",
        "  copy in: -> data (1x2x6x6 float32 channels-last, kept)",
        "  direct [a]: data -> a (1x8x6x6 float32 channels-last, at 0)",
        "  pointwise [re\\x1blu]: a -> r (1x8x6x6 float32 channels-last, at 1,152)",
        '    not fused: "a" has other readers',
        "  eltwise [sum]: a, r -> sum (1x8x6x6 float32 channels-last, kept)",
        '    not fused: no kernel of "re\\x1blu" takes it on',
        "eager, since it is not known to be pure: dropout [drop]",
    ]
