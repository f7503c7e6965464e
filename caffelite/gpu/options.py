"""The switches of GPU mode."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from caffelite.errors import UsageError

_CUDNN_WAYS = ("graph", "legacy", "streams")


@dataclass(frozen=True)
class GpuOptions:
    """See `set_gpu_options`."""

    tf32: bool
    deterministic: bool
    cudnn: str

    def __post_init__(self) -> None:
        for name, value in (("tf32", self.tf32), ("deterministic", self.deterministic)):
            if value not in (True, False):
                raise UsageError(f"{name} must be True or False, not {value!r}")
        if self.cudnn not in _CUDNN_WAYS:
            raise UsageError(
                f"cudnn, or CAFFELITE_CUDNN, must be one of {', '.join(_CUDNN_WAYS)}, "
                f"not {self.cudnn!r}"
            )

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> GpuOptions:
        return cls(
            tf32=flag(environ, "CAFFELITE_TF32", default=False),
            deterministic=flag(environ, "CAFFELITE_DETERMINISTIC", default=True),
            cudnn=environ.get("CAFFELITE_CUDNN", "").strip() or "graph",
        )


def flag(environ: Mapping[str, str], name: str, *, default: bool) -> bool:
    text = environ.get(name, "").strip()
    if text not in ("", "0", "1"):
        raise UsageError(f"{name} must be 0 or 1, not {text!r}")
    return text == "1" if text else default
