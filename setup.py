"""Builds caffelite._kernels from pyx/. docs/kernels.md describes the layout and the switches.

Every NAME.pyx under pyx/ is a module. One that lies in a folder called NAME also gets that folder's
C files, which under pyx/simd/ are compiled once per instruction set, or per narrow variant.
"""

from __future__ import annotations

import os
import platform
import re
import shlex
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar, NamedTuple

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, PlatformError

PYX = Path("pyx")
SANITIZE = os.environ.get("CAFFELITE_BUILD_SANITIZE") == "1"
WERROR = os.environ.get("CAFFELITE_BUILD_WERROR") == "1"
CROSS_TARGET = os.environ.get("CAFFELITE_BUILD_TARGET")  # As zig names it: aarch64-macos.

# Microsoft's compiler lacks vector extensions, and MinGW's gcc misaligns AVX spills. So Windows
# builds with zig, a clang that pip installs along with its own headers and linker.
WINDOWS_TARGETS = {"win-amd64": "x86_64-windows-gnu", "win-arm64": "aarch64-windows-gnu"}

X86_ISAS = {
    "baseline": [],
    "avx2": ["-mavx2", "-mfma"],
    "avx512": [
        *("-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mfma"),
        "-mprefer-vector-width=512",  # Without it, clang splits each vector in two.
    ],
}
ARM_ISAS = {"baseline": [], "neon": []}

# Dot products of narrow types: the instruction set that each extends, its type, and its flags.
EXTENSIONS = {
    # Few machines have it and no emulator at hand, so the sanitizers' build writes it out in C.
    "avxvnni": ("avx2", "int8", [] if SANITIZE else ["-mavxvnni"]),
    "avx512vnni": ("avx512", "int8", ["-mavx512vnni"]),
    "avx512bf16": ("avx512", "bfloat16", ["-mavx512bf16"]),
    "neondot": ("neon", "int8", ["-march=armv8.2-a+dotprod"]),
}

CYTHON_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "initializedcheck": SANITIZE,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    **({"show_performance_hints": False} if SANITIZE else {}),
}

# Never -ffast-math: it loses NaNs, and can switch off denormals for the whole process.
COMMON_FLAGS = ["-fvisibility=hidden", "-fno-math-errno", "-Wall", f"-I{PYX}"]
COMMON_FLAGS += ["-Werror"] if WERROR else []
COMMON_FLAGS += ["-DBUILD_EMULATES_AVXVNNI"] if SANITIZE else []
SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if SANITIZE else []
# Python's own -fwrapv would hide signed overflow from the sanitizer.
OPTIMIZER_FLAGS = ["-O1", "-g1", "-fno-wrapv", *SANITIZER_FLAGS] if SANITIZE else ["-O2", "-g0"]
OWN_C_FLAGS = ["-std=gnu11", "-ffp-contract=fast", "-Wextra", "-Wshadow", "-Wvla"]


class Toolchain(NamedTuple):
    """The starts of the two command lines, and what follows the objects in the second."""

    compiler: list[str]
    linker: list[str]
    libraries: list[str]


def choose_toolchain(build: build_ext) -> Toolchain:
    if CROSS_TARGET:
        return zig_toolchain(CROSS_TARGET, build.libraries, build.library_dirs)
    if sys.platform != "win32":
        return pythons_toolchain(build.compiler.compiler_so, build.compiler.linker_so)
    if sysconfig.get_platform() not in WINDOWS_TARGETS:
        raise PlatformError(
            f"caffelite needs a 64-bit Python, and this one is for {sysconfig.get_platform()}"
        )
    python = f"python{sysconfig.get_config_var('py_version_nodot')}"
    return zig_toolchain(WINDOWS_TARGETS[sysconfig.get_platform()], [python], build.library_dirs)


def pythons_toolchain(compiler: list[str], linker: list[str]) -> Toolchain:
    """The one that has built this Python, unless CC and LDSHARED name another."""
    compiler, linker = ([*for_one_architecture(each), "-pthread"] for each in (compiler, linker))
    command = "xcode-select --install" if sys.platform == "darwin" else "apt install gcc"
    require_compiler(compiler, f"Install gcc or clang, as with `{command}`, or name yours in CC.")
    return Toolchain(compiler, linker, ["-lm"])


def for_one_architecture(command: list[str]) -> list[str]:
    """A universal Python on a Mac asks for both CPUs at once, but each needs its own flags."""
    if command.count("-arch") < 2:
        return command
    pairs = zip(["", *command], command, strict=False)
    others = [word for before, word in pairs if "-arch" not in (before, word)]
    return [*others, "-arch", platform.machine()]


def zig_toolchain(target: str, libraries: list[str], folders: list[str]) -> Toolchain:
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", target]
    zig += ["-fwrapv", "-fno-sanitize=undefined"]  # As Python's own compiler flags have it.
    require_compiler(zig, 'Install it with: pip install "ziglang==0.17.*"')
    if "windows" not in target:
        return Toolchain(zig, [*zig, "-shared", "-undefined", "dynamic_lookup"], [])
    found = [f"-L{folder}" for folder in folders if os.path.isdir(folder)]
    found += [f"-l{name}" for name in libraries]
    # Up to 3.11, Python's headers define this macro only for Microsoft's compiler.
    return Toolchain([*zig, "-DMS_WIN64="], [*zig, "-shared", "-s"], found)


def probe(compiler: list[str]) -> subprocess.CompletedProcess[str]:
    command = [*compiler, "-dM", "-E", "-x", "c", str(PYX / "runtime/runtime.h")]
    return subprocess.run(command, capture_output=True, errors="replace", check=False)


def require_compiler(compiler: list[str], advice: str) -> None:
    try:
        result = probe(compiler)
        fault = result.returncode and (result.stderr.strip() or "it has failed")
    except OSError as error:
        fault = f"{compiler[0]}: {error.strerror}"
    if fault:
        raise PlatformError(f"the C compiler does not run ({fault}). {advice}")


def predefined_macros(compiler: list[str]) -> list[str]:
    """Nothing, if the compiler refuses one of its flags."""
    return probe(compiler).stdout.split()


def instruction_sets(compiler: list[str]) -> dict[str, list[str]]:
    """The compiler flags of each instruction set to build, for the machine the compiler targets."""
    macros = predefined_macros(compiler)
    known = X86_ISAS if "__x86_64__" in macros else ARM_ISAS if "__aarch64__" in macros else {}
    wanted = os.environ.get("CAFFELITE_BUILD_ISAS", ",".join(known)).split(",")
    chosen = {"baseline": [], **{isa: flags for isa, flags in known.items() if isa in wanted}}
    return {isa: [*flags, f"-DISA_IS_{isa.upper()}"] for isa, flags in chosen.items()}


def narrow_variants(isas: dict[str, list[str]], extensions: list[str]) -> dict[str, list[str]]:
    """The compiler flags of each variant of the narrow kernels, as variants.h lists them."""
    variants = {
        f"{element}_{isa}": [*isas[isa], f"-DVARIANT_IS_{element.upper()}"]
        for isa in ("avx2", "neon")
        if isa in isas
        for element in ("int8", "bfloat16")
    }
    for name in extensions:
        isa, element, flags = EXTENSIONS[name]
        macros = [f"-DVARIANT_IS_{element.upper()}", "-DVARIANT_HAS_DOT"]
        variants[f"{element}_{name}"] = [*isas[isa], *flags, *macros]
    return variants


def prerequisites(depfile: Path) -> list[Path]:
    """The inputs that a compiler listed, in make's syntax."""
    rule = depfile.read_text("utf-8", "surrogateescape").replace("\\\n", " ")
    # A backslash protects a space. Before a letter, it is part of a Windows path.
    names = re.findall(r"(?:\\ |\S)+", rule.partition(": ")[2])
    return [Path(name.replace("\\ ", " ")) for name in names]


def is_current(target: Path, inputs: list[Path]) -> bool:
    built = target.stat().st_mtime_ns
    return all(path.exists() and path.stat().st_mtime_ns <= built for path in inputs)


def make(target: Path, command: list[str], inputs: list[Path] | None = None) -> Path:
    """Run `command` unless it has already made `target` from the inputs as they are now.

    Without `inputs`, the command lists them itself, in TARGET.dep.
    """
    record, line = Path(f"{target}.cmd"), shlex.join(command)
    made_before = target.exists() and record.exists() and record.read_bytes() == os.fsencode(line)
    if made_before and is_current(target, inputs or prerequisites(Path(f"{target}.dep"))):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    record.unlink(missing_ok=True)
    started = time.time_ns()
    if subprocess.run(command, check=False).returncode:
        raise CompileError(f"this command failed: {line}")
    os.utime(target, ns=(started, started))  # A source saved meanwhile must count as newer.
    record.write_bytes(os.fsencode(line))
    return target


class BuildKernels(build_ext):
    """Compiles in parallel, and only the objects whose sources, headers or flags have changed."""

    user_options: ClassVar = [
        *build_ext.user_options,
        ("only=", None, "modules to build: a,b"),
        ("check", None, "only show that the sources compile: neither optimize nor link"),
    ]

    def initialize_options(self) -> None:
        super().initialize_options()
        self.only: str | None = None
        self.check = False

    def finalize_options(self) -> None:
        super().finalize_options()
        if self.only:
            names = self.only.split(",")
            self.extensions = [e for e in self.extensions if Path(e.sources[0]).stem in names]

    def build_extensions(self) -> None:
        self.toolchain = choose_toolchain(self)
        # Builds for several systems may share a folder, so that Cython runs once for them all.
        self.objects = Path(self.build_temp, CROSS_TARGET or "", "checked" if self.check else "")
        compiler = self.toolchain.compiler
        self.isas = instruction_sets(compiler)
        self.isa_extensions = [  # An older compiler builds without those that it does not know.
            name
            for name, (isa, _, flags) in EXTENSIONS.items()
            if isa in self.isas and predefined_macros([*compiler, *flags])
        ]
        pool = ThreadPoolExecutor(self.parallel or os.cpu_count())
        try:
            objects = [
                [pool.submit(*job) for job in self.compile_jobs(Path(extension.sources[0]))]
                for extension in self.extensions
            ]
            for extension, futures in zip(self.extensions, objects, strict=True):
                compiled = [future.result() for future in futures]
                if not self.check:
                    self.link(extension, compiled)
        finally:
            pool.shutdown(cancel_futures=True)  # After an error, the rest need not be compiled.

    def compile_jobs(self, pyx: Path) -> list[tuple]:
        sources = sorted(pyx.parent.glob("*.c")) if pyx.parent.name == pyx.stem else []
        if pyx.is_relative_to(PYX / "simd"):
            narrow = pyx.stem == "narrow"
            targets = narrow_variants(self.isas, self.isa_extensions) if narrow else self.isas
            jobs = [
                (
                    self.compile_c,
                    source,
                    f"{source}.{name}.o",
                    [*OWN_C_FLAGS, *flags, f"-DISA={name}"],
                )
                for source in sources
                for name, flags in targets.items()
            ]
        else:
            jobs = [(self.compile_c, source, f"{source}.o", OWN_C_FLAGS) for source in sources]
        return [(self.compile_cython, pyx), *jobs]

    def compile_cython(self, pyx: Path) -> Path:
        generated = Path(self.build_temp, f"{pyx}.c")
        directives = ",".join(f"{name}={value}" for name, value in CYTHON_DIRECTIVES.items())
        command = [sys.executable, "-m", "cython", "--depfile", "-X", directives, f"-I{PYX}"]
        command += ["--module-name", f"caffelite._kernels.{pyx.stem}", str(pyx)]
        make(generated, [*command, "-o", str(generated)])
        includes = [f"-I{path}" for path in (*self.include_dirs, sysconfig.get_path("include"))]
        # Each module includes all of call.pxi's helpers, and uses some.
        flags = [*includes, "-Wno-unused-function"]
        flags += ["-O0"] if SANITIZE else []  # Most of this C runs once, and it compiles slowly.
        return self.compile_c(generated, f"{pyx}.o", flags)

    def compile_c(self, source: Path, name: str, flags: list[str]) -> Path:
        target = self.objects / name
        command = [*self.toolchain.compiler, *COMMON_FLAGS, *OPTIMIZER_FLAGS, *flags]
        command += ["-O0"] if self.check else []
        command += [f"-DBUILD_HAS_{isa.upper()}" for isa in (*self.isas, *self.isa_extensions)]
        command += ["-MMD", "-MF", f"{target}.dep", "-c", str(source), "-o", str(target)]
        return make(target, command)

    def link(self, extension: Extension, objects: list[Path]) -> None:
        # Linked outside the package's folder, so that the build's records stay out of wheels.
        library = self.objects / self.get_ext_filename(extension.name)
        command = [*self.toolchain.linker, *SANITIZER_FLAGS, *map(str, objects)]
        make(library, [*command, *self.toolchain.libraries, "-o", str(library)], objects)
        destination = Path(self.get_ext_fullpath(extension.name))
        destination.parent.mkdir(parents=True, exist_ok=True)
        self.copy_file(str(library), str(destination))


if __name__ == "__main__":
    setup(
        ext_modules=[
            Extension(f"caffelite._kernels.{pyx.stem}", [pyx.as_posix()])
            for pyx in sorted(PYX.rglob("*.pyx"))
        ],
        cmdclass={"build_ext": BuildKernels},
    )
