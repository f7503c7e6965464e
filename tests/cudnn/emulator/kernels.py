"""Kernel launches: NVRTC compiles each source for real, and g++ builds it again for the host."""

import ctypes
import hashlib
import json
import re
import struct
import subprocess
import tempfile
from ctypes import c_char_p, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from cudnn_ctypes._native import loader

from .machine import Refusal, real, require

HERE = Path(__file__).resolve().parent
# Holds the product's cubins, the source behind each, and the host builds.
CACHE_FOLDER = HERE.parents[2] / "build" / "emulator"
INVALID_VALUE, NOT_FOUND = 1, 500
# Included ahead of the kernels' namespace, since they include the standard library.
_CUDA_HEADERS = ("cuda_fp16.h", "cuda_bf16.h")
_FLAGS = ["-std=c++17", "-O1", "-fPIC", "-w", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE"]


def _source_path(cubin_address):
    """A cubin is an ELF file, which ends with the later of its two tables."""
    header = ctypes.string_at(cubin_address, 64)
    require(header.startswith(b"\x7fELF"), "the image is not a cubin")
    segments, sections = struct.unpack_from("<QQ", header, 32)
    segment_size, segment_count, section_size, section_count = struct.unpack_from("<4H", header, 54)
    size = max(segments + segment_size * segment_count, sections + section_size * section_count)
    return (
        CACHE_FOLDER / f"{hashlib.sha256(ctypes.string_at(cubin_address, size)).hexdigest()}.json"
    )


def _kernel_names(program):
    nvrtc, size = loader.open_library("nvrtc"), c_size_t()
    nvrtc.nvrtcGetPTXSize(c_void_p(program), ctypes.byref(size))
    ptx = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetPTX(c_void_p(program), ptx)
    return re.findall(r"\.entry (?!_Z)(\w+)", ptx.value.decode())


def _host_source(source, options, kernels):
    macros = [option[2:].split("=", 1) for option in options if option.startswith("-D")]
    return "\n".join(
        [
            '#include "device_code.h"',
            *(f"#include <{header}>" for header in _CUDA_HEADERS if header in source),
            *(f"#define {name} {value}" for name, value in macros),
            f"namespace device {{\n#line 1\n{source}\n}}",
            *(f"#undef {name}" for name, _ in macros),
            *(f"EXPORT_KERNEL({kernel})" for kernel in kernels),
        ]
    )


def scratch_folder():
    CACHE_FOLDER.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=CACHE_FOLDER)


def gxx(folder, *arguments):
    command = ["g++", *_FLAGS, f"-I{HERE}", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    require(result.returncode == 0, f"the host build failed:\n{result.stderr[:3000]}")


@cache
def _host_library(source, include_options, cubin_name):
    """The cubin's name changes with the headers that the source includes."""
    support = (HERE / "device_code.h").read_text() + (HERE / "thread_blocks.cpp").read_text()
    support += cubin_name if include_options else ""
    path = CACHE_FOLDER / f"{hashlib.sha256((support + source).encode()).hexdigest()}.so"
    if not path.exists():
        with scratch_folder() as folder:
            Path(folder, "kernels.cpp").write_text(source)
            gxx(folder, "-c", "-fsanitize=alignment", *include_options, "kernels.cpp")
            gxx(folder, "-shared", "-Wl,-Bsymbolic", "kernels.o", HERE / "thread_blocks.cpp")
            Path(folder, "a.out").replace(path)
    return ctypes.CDLL(str(path))


class Kernels:
    def __init__(self, machine):
        self.machine = machine
        self.programs = {}

    def nvrtcCreateProgram(self, program, source, *others):
        real("nvrtc", "nvrtcCreateProgram")(program, source, *others)
        self.programs[program[0]] = {"source": source.decode()}

    def nvrtcCompileProgram(self, program, count, options):
        real("nvrtc", "nvrtcCompileProgram")(program, count, options)
        self.programs[program]["options"] = [option.decode() for option in options[:count]]

    def nvrtcGetCUBIN(self, program, cubin):
        real("nvrtc", "nvrtcGetCUBIN")(program, cubin)
        with scratch_folder() as folder:
            draft = Path(folder, "source.json")
            draft.write_text(
                json.dumps(self.programs[program] | {"kernels": _kernel_names(program)})
            )
            draft.replace(_source_path(ctypes.cast(cubin, c_void_p).value))

    def cuModuleLoadData(self, module, cubin):
        program = json.loads(_source_path(cubin).read_text())
        require("--gpu-architecture=sm_90" in program["options"], "the cubin is for another GPU")
        includes = tuple(option for option in program["options"] if option.startswith("-I"))
        library = _host_library(_host_source(**program), includes, _source_path(cubin).name)
        module[0] = self.machine.create("module", library)

    def cuModuleUnload(self, module):
        self.machine.destroy("module", module)

    def cuModuleGetFunction(self, function, module, name):
        library, name = self.machine.find("module", module), name.decode()
        if not hasattr(library, f"emulator_launch_{name}"):
            raise Refusal(NOT_FOUND)
        launch, describe = library[f"emulator_launch_{name}"], library[f"emulator_describe_{name}"]
        launch.restype = c_char_p
        codes = (ctypes.c_int * 512)()
        parameters = [divmod(code, 4) for code in codes[: describe(codes)]]
        kernel = SimpleNamespace(name=name, module=module, launch=launch, parameters=parameters)
        function[0] = self.machine.create("kernel", kernel)

    def cuFuncGetParamInfo(self, function, index, offset, size):
        parameters = self.machine.find("kernel", function).parameters
        if index >= len(parameters):
            raise Refusal(INVALID_VALUE)
        size[0] = parameters[index][0]

    def cuLaunchKernel(self, function, *arguments):
        *extents, shared_bytes, stream_number, values, extra = arguments
        kernel = self.machine.find("kernel", function)
        self.machine.find("module", kernel.module)
        require(not shared_bytes and not extra, "dynamic shared memory is not emulated")
        require(min(extents) > 0, "the grid or the block is empty")
        stream = self.machine.begin(stream_number)
        self.machine.counts["launches"] += 1
        self.machine.launches[kernel.name] += 1
        written = self._touch_pointers(kernel, stream, values)
        failure = kernel.launch((ctypes.c_uint * 6)(*extents), values)
        require(not failure, f"{kernel.name}: {failure and failure.decode()}")
        require(all(a.guards_intact() for a in written), f"{kernel.name} wrote out of bounds")

    def _touch_pointers(self, kernel, stream, values):
        """A kernel is taken to use all memory from each pointer to its allocation's end."""
        written = []
        for position, (_, kind) in enumerate(kernel.parameters):
            address = kind and c_void_p.from_address(values[position]).value
            if address:
                allocation = self.machine.allocation_at(address)
                require(allocation, f"argument {position} of {kernel.name} is a wild pointer")
                size = allocation.address + allocation.size - address
                self.machine.access(stream, address, (size,), write=kind == 2)
                written += [allocation] * (kind == 2)
        return written
