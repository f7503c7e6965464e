# Every target sets up what it needs in a virtual environment of its own, under $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
SHARED ?= ../shared
FORMAT_TESTS := tests/proto tests/io tests/utilities tests/dnn tests/data/test_commands.py \
	tests/net/test_forks.py tests/net/test_*weights*.py tests/solvers/test_snapshots.py
KERNEL_SOURCES := setup.py $(shell find pyx -type f)

.PHONY: demo test lint test-sanitize test-aarch64 test-cudnn test-gpu test-opencv5 test-outside \
	test-gpu-cudnn test-gpu-nets test-python-protobuf bench bench-gpu check-release docs clean \
	test-windows test-clang cross-compile

# Tests and linters start other programs of the environment, such as mpiexec.
test lint test-clang test-cudnn test-outside test-python-protobuf: export PATH := $(BIN):$(PATH)

demo: $(VENV)/.built
	$(BIN)/caffelite demo

test: $(VENV)/.test
	$(BIN)/pytest -q -n 2

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/cython-lint pyx
	$(BIN)/lint-imports
	CAFFELITE_BUILD_WERROR=1 $(BIN)/python setup.py -q build_ext \
		--build-temp build/werror --build-lib build/werror/lib

test-sanitize: $(VENV)/.test
	PYTHON=$(BIN)/python bash tools/test-sanitize.sh

# The usual workaround for an old caffe_pb2.py selects protobuf's other implementation.
test-python-protobuf: $(VENV)/.test
	PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python $(BIN)/pytest -q -n 2 $(FORMAT_TESTS)

test-aarch64: $(VENV)/.test
	PYTHON=$(BIN)/python bash tools/test-aarch64.sh

test-windows: $(VENV)/.dev
	PYTHON=$(BIN)/python SHARED=$(SHARED) bash tools/test-windows.sh

test-clang: $(VENV)/.test
	PYTHON=$(BIN)/python bash tools/test-clang.sh

cross-compile: $(VENV)/.dev
	PYTHON=$(BIN)/python bash tools/cross-compile.sh

test-cudnn: $(VENV)/.cuda-test
	$(BIN)/pytest -q -n 2 tests/cudnn tests/gpu

# OpenCV 5 lies in a folder of its own, since the tests get their expected values from OpenCV 4.
test-opencv5: $(VENV)/.test
	$(BIN)/pip install -q --no-deps --upgrade --target $(VENV)/opencv5 "opencv-python-headless>=5"
	CAFFELITE_TEST_OPENCV5=$(abspath $(VENV))/opencv5 $(BIN)/pytest -q tests/dnn/test_into_opencv.py

# Installs nothing: GPU hosts are often offline. It uses the Python on the PATH.
test-gpu:
	PYTHON=$(PYTHON) bash tools/test-gpu.sh

test-gpu-cudnn test-gpu-nets: test-gpu-%:
	PYTHON=$(PYTHON) bash tools/test-gpu.sh $*

bench-gpu:
	$(PYTHON) setup.py -q build_ext --inplace
	$(PYTHON) -m benchmarks.gpu_nets

# Cases recorded from real Caffe and from published models, kept outside the repository.
test-outside: $(VENV)/.cuda-test
	PYTHON=$(BIN)/python bash tools/test-outside.sh $(SHARED)

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.cpu_nets

check-release: $(VENV)/.dev test-windows test-clang
	PYTHON=$(BIN)/python bash tools/cross-compile.sh --link
	PYTHON=$(BIN)/python bash tools/check-release.sh

docs: $(VENV)/.dev
	$(BIN)/python tools/layer_catalogue.py

clean:
	rm -rf $(VENV) build dist *.egg-info caffelite/_kernels/*.so

$(VENV)/.built: pyproject.toml $(KERNEL_SOURCES)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q packaging -e .
	touch $@

# Installs one extra's packages without compiling the kernels again.
$(VENV)/.%: $(VENV)/.built
	$(BIN)/python tools/requirements.py $* >$@.txt
	$(BIN)/pip install -q -r $@.txt
	touch $@
