"""Refuses solver settings that cannot work, and warns of those that cannot be what was meant."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from caffelite.errors import DefinitionError, suggestion
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import SolverParameter
from caffelite.solvers.detection import AP_VERSIONS
from caffelite.solvers.rates import POLICIES, warm_up_of
from caffelite.solvers.update import HISTORIES

_LEAST = {"iter_size": 1, "average_loss": 1}
_LEAST |= dict.fromkeys(("max_iter", "display", "snapshot", "test_interval", "patience"), 0)
_LEAST |= dict.fromkeys(("min_lr", "rampup_interval", "rampup_lr"), 0)
_LEAST |= dict.fromkeys(("warmup_iter", "warmup_start_lr"), 0)
_FINITE: tuple[str, ...] = ("base_lr", "gamma", "power", "momentum", "weight_decay", "delta")
_FINITE += ("min_lr", "rampup_lr", "warmup_start_lr")
_WARM_UPS = {"rampup_lr": "rampup_interval", "warmup_start_lr": "warmup_iter"}
_FRACTIONS = {
    "RMSProp": ("rms_decay",),
    "AdaDelta": ("momentum",),
    "Adam": ("momentum", "momentum2"),
}
_RULES_THAT_READ = {"momentum2": "Adam", "rms_decay": "RMSProp"}
_POLICIES_THAT_READ = {
    "stepsize": ("step", "sigmoid"),
    "stepvalue": ("multistep",),
    "plateau_winsize": ("plateau",),
    "stagelr": ("multifixed",),
    "stageiter": ("multifixed",),
}
_POLICIES_THAT_NEED = {
    "gamma": ("step", "multistep", "plateau", "exp", "inv", "sigmoid"),
    "power": ("inv", "poly"),
    "stepvalue": ("multistep",),
    "plateau_winsize": ("plateau",),
}


def check(param: SolverParameter) -> None:
    """Raise a DefinitionError for the first setting that cannot work."""
    for faults in (
        _number_faults,
        _rule_faults,
        _evaluation_faults,
        _policy_faults,
        _monitor_faults,
    ):
        for fault in faults(param):
            raise DefinitionError(fault)


def warn(param: SolverParameter, file: str | None) -> None:
    for doubt in (*_rate_doubts(param), *_other_doubts(param)):
        logger.warning("%s: %s", file or "solver", doubt)


def _unknown(field: str, value: str, known: Iterable[str]) -> str:
    return f'{field} "{value}" is none of {", ".join(known)}.{suggestion(value, known)}'


def _shown(number: float) -> str:
    return f"{number:g}" if isinstance(number, float) else str(number)


def _number_faults(param: SolverParameter) -> Iterator[str]:
    for field, least in _LEAST.items():
        if getattr(param, field) < least:
            yield f"{field} must be {least} or more, not {_shown(getattr(param, field))}"
    for field in _FINITE:
        if not math.isfinite(getattr(param, field)):
            yield f"{field} must be a finite number, not {getattr(param, field)}"
    if math.isnan(param.clip_gradients):
        yield "clip_gradients must be a number, not nan"
    if min(param.test_iter, default=0) < 0:
        yield f"test_iter must be 0 or more, not {min(param.test_iter)}"


def _rule_faults(param: SolverParameter) -> Iterator[str]:
    rule = param.type
    if rule not in HISTORIES:
        yield _unknown("type", rule, HISTORIES)
    if param.regularization_type not in ("L1", "L2"):
        yield _unknown("regularization_type", param.regularization_type, ("L1", "L2"))
    if rule in ("AdaGrad", "RMSProp") and param.momentum:
        yield f"{rule} has no momentum, but momentum is {param.momentum:g}. Remove that line."
    for field in _FRACTIONS.get(rule, ()):
        if not 0 <= getattr(param, field) < 1:
            yield f"{rule} needs {field} from 0 to below 1, not {getattr(param, field):g}"
    if rule not in ("SGD", "Nesterov") and param.delta <= 0:
        yield f"{rule} would divide by zero: delta must be above 0, not {param.delta:g}"


def _evaluation_faults(param: SolverParameter) -> Iterator[str]:
    if param.eval_type not in (kinds := ("classification", "detection")):
        yield _unknown("eval_type", param.eval_type, kinds)
    if param.eval_type == "detection" and param.ap_version not in AP_VERSIONS:
        yield _unknown("ap_version", param.ap_version, AP_VERSIONS)


def _policy_faults(param: SolverParameter) -> Iterator[str]:
    policy = param.lr_policy
    if policy not in POLICIES and policy:
        yield _unknown("lr_policy", policy, POLICIES)
    if policy == "step" and param.stepsize < 1:
        yield f'lr_policy "step" needs a stepsize of 1 or more, not {param.stepsize}'
    if policy in ("poly", "cosine") and param.max_iter < 1:
        yield f'lr_policy "{policy}" needs a max_iter of 1 or more, not {param.max_iter}'
    if policy == "poly" and param.power < 0:
        yield f'lr_policy "poly" would divide by zero at max_iter: power is {param.power:g}'
    if policy == "inv" and param.gamma < 0:
        yield f'lr_policy "inv" would divide by zero: gamma is {param.gamma:g}'
    if policy == "multifixed" and not 0 < len(param.stagelr) == len(param.stageiter):
        yield (
            'lr_policy "multifixed" needs one stagelr for each stageiter, '
            f"not {len(param.stagelr)} for {len(param.stageiter)}"
        )
    if param.rampup_interval and param.warmup_iter:
        yield "rampup_interval and warmup_iter are two names for one warm-up. Remove one."


def _monitor_faults(param: SolverParameter) -> Iterator[str]:
    if param.patience and not param.monitor:
        yield 'patience needs an output to watch, such as monitor: "accuracy"'
    if param.monitor and not (param.test_interval and any(param.test_iter[:1])):
        yield f'monitor "{param.monitor}" needs tests: set test_iter and test_interval above 0'


def _rate_doubts(param: SolverParameter) -> Iterator[str]:
    policy = param.lr_policy or "fixed"
    if not param.lr_policy:
        yield 'lr_policy is not set; "fixed" is used.'
    if param.base_lr <= 0 and policy != "multifixed":
        yield f"base_lr is {param.base_lr:g}, so the loss will not fall."
    for field, policies in _POLICIES_THAT_READ.items():
        if getattr(param, field) and policy not in policies:
            yield f'{field} has no effect with lr_policy "{policy}".'
    for field, policies in _POLICIES_THAT_NEED.items():
        if not getattr(param, field) and policy in policies:
            yield f'lr_policy "{policy}" depends on {field}, which is 0 or not set.'
    if param.gamma < 0 and policy in ("step", "multistep", "plateau", "exp"):
        yield f"gamma is {param.gamma:g}, so the rate will change its sign."
    if list(param.stepvalue) != sorted(param.stepvalue):
        yield f"stepvalue {list(param.stepvalue)} is taken in that order, which is not rising."
    if param.min_lr > param.base_lr and policy != "multifixed":
        yield f"min_lr is {param.min_lr:g}, above base_lr, so the rate never falls."
    for rate, length in _WARM_UPS.items():
        if getattr(param, rate) and not getattr(param, length):
            yield f"{rate} has no effect without {length}."
    if 0 < param.max_iter <= warm_up_of(param)[0]:
        yield f"the warm-up lasts {warm_up_of(param)[0]} iterations, which is the whole run."


def _other_doubts(param: SolverParameter) -> Iterator[str]:
    if not 0 <= param.momentum < 1:
        yield f"momentum is {param.momentum:g}; outside 0 to below 1, steps do not die away."
    for field, rule in _RULES_THAT_READ.items():
        if param.type != rule and field in (each.name for each, _ in param.ListFields()):
            yield f'{field} has no effect with type "{param.type}"; it is for type "{rule}".'
    if param.weight_decay < 0:
        yield f"weight_decay is {param.weight_decay:g}, which makes the weights grow."
    if param.clip_gradients == 0:
        yield "clip_gradients is 0, which scales every gradient to 0; -1 turns clipping off."
    if param.test_iter and not param.test_interval:
        yield "test_iter is set but test_interval is not, so the solver runs no tests."
    if param.test_interval and not param.test_iter:
        yield "test_interval is set but test_iter is not, so the solver runs no tests."
    if param.eval_type != "detection" and param.HasField("ap_version"):
        yield 'ap_version has no effect without eval_type: "detection".'
