"""The switches of GPU mode."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass

from caffelite.errors import UsageError

_CUDNN_WAYS = ("graph", "legacy", "streams")
_DEFAULT_WORKSPACE_LIMIT = 2**30


@dataclass(frozen=True)
class GpuOptions:
    """See `set_gpu_options`."""

    tf32: bool
    deterministic: bool
    cudnn: str
    workspace_limit: int

    def __post_init__(self) -> None:
        for name, value in (("tf32", self.tf32), ("deterministic", self.deterministic)):
            if value not in (True, False):
                raise UsageError(f"{name} must be True or False, not {value!r}")
        if self.cudnn not in _CUDNN_WAYS:
            raise UsageError(
                f"cudnn, or CAFFELITE_CUDNN, must be one of {', '.join(_CUDNN_WAYS)}, "
                f"not {self.cudnn!r}"
            )
        limit = self.workspace_limit
        if not (isinstance(limit, numbers.Integral) and 0 <= limit < 2**63):
            raise UsageError(f"workspace_limit must be a whole number of bytes, not {limit!r}")

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> GpuOptions:
        return cls(
            tf32=flag(environ, "CAFFELITE_TF32", default=False),
            deterministic=flag(environ, "CAFFELITE_DETERMINISTIC", default=True),
            cudnn=environ.get("CAFFELITE_CUDNN", "").strip() or "graph",
            workspace_limit=_bytes(environ, "CAFFELITE_WORKSPACE_LIMIT", _DEFAULT_WORKSPACE_LIMIT),
        )


def _bytes(environ: Mapping[str, str], name: str, default: int) -> int:
    text = environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise UsageError(f"{name} must be a whole number of bytes, not {text!r}")
    return int(text or default)


def flag(environ: Mapping[str, str], name: str, *, default: bool) -> bool:
    text = environ.get(name, "").strip()
    if text not in ("", "0", "1"):
        raise UsageError(f"{name} must be 0 or 1, not {text!r}")
    return text == "1" if text else default
