"""A layer's module is imported on first use, by way of the tables in the packages' __init__.py."""

import subprocess
import sys

# Imports each module in turn, and notes the types that its own lines register.
_COMPARE_TABLES = """
import importlib, pkgutil, sys
from caffelite import layer_types
from caffelite.core import registry

found = set()

def noting(register, names_in):
    def wrapper(*args, **named):
        module = sys._getframe(1).f_globals["__name__"]
        found.update((name, module) for name in names_in(args))
        return register(*args, **named)
    return wrapper

registry.register = noting(registry.register, lambda args: args)
registry.register_variant = noting(registry.register_variant, lambda args: args[:1])
for module in pkgutil.walk_packages(layer_types.__path__, "caffelite.layer_types."):
    importlib.import_module(module.name)

declared = {(name, module) for name, modules in registry._modules.items() for module in modules}
print(sorted(found ^ declared))
"""


def printed_by(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()


def test_the_tables_say_what_each_module_registers():
    assert printed_by(_COMPARE_TABLES) == ["[]"]


def test_a_forward_pass_imports_none_of_the_tools():
    script = """
import sys
from caffelite import dnn
import numpy
net = dnn.readNetFromCaffe(b'input: "x" layer { type: "TanH" bottom: "x" top: "y" }')
net.setInput(numpy.zeros((1, 1, 2, 2), "f"))
net.forward()
print(*sys.modules, sep=chr(10))
"""
    tools = {"net.calibrate", "net.timing", "dnn.costs", "compile.tiling", "layer_types.batch_norm"}
    imported = {name.removeprefix("caffelite.") for name in printed_by(script)}
    assert imported & {*tools, "net.engine"} == {"net.engine"}


def test_a_new_process_finds_variants_other_spellings_and_stand_ins():
    script = """
import caffelite
for text in (
    'type: "BatchNorm" batch_norm_param { scale_bias: true }',
    'type: "gsl"',
    'type: "Python" python_param { module: "rpn.proposal_layer" layer: "ProposalLayer" }',
):
    print(type(caffelite.create_layer(text)).__name__)
"""
    assert printed_by(script) == [
        "ScaledBatchNormLayer",
        "GradientScalerLayer",
        "PythonProposalLayer",
    ]
