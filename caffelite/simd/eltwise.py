"""Eltwise, and Split's backward, which is a sum too."""

from __future__ import annotations

from collections.abc import Sequence

from caffelite._kernels.pointwise import Combine, WinnerGradient
from caffelite.core.blob import Blob
from caffelite.core.epilogue import Epilogue
from caffelite.core.layer import Blobs
from caffelite.core.step import Step
from caffelite.simd.images import layout_at_hand
from caffelite.simd.stages import activation_argument, layout_for, output


def fuses(epilogue: Epilogue) -> bool:
    return not (epilogue.affines or epilogue.residual)


def bind_forward(
    operation: str,
    coefficients: Sequence[float],
    bottom: Blobs,
    top: Blob,
    epilogue: Epilogue,
    winners: Blob | None,
) -> Step:
    """`operation` is SUM, PROD or MAX. For the last, `winners` gets what backward needs."""
    step, layout = Step("eltwise"), layout_for(epilogue, *bottom)
    return step.add(
        Combine(
            operation,
            [layout(step.read, blob) for blob in bottom],
            output(step, layout, top, epilogue),
            weights=coefficients,
            winners=layout.optional(step.overwrite, winners),
            activation=activation_argument(step, epilogue.activation),
        )
    )


def bind_backward(
    operation: str,
    coefficients: Sequence[float],
    top: Blob,
    propagate_down: Sequence[bool],
    bottom: Blobs,
    winners: Blob,
) -> Step:
    step, layout = Step("eltwise"), layout_at_hand(top, *bottom)
    dy = layout(step.read_diff, top)
    wanted = [index for index, flag in enumerate(propagate_down) if flag]
    for index in sorted(wanted, key=lambda i: bottom[i] is top):  # In place, that diff is dy.
        dx = layout(step.overwrite_diff, bottom[index])
        if operation == "SUM":
            step.add(Combine("SUM", [dy], dx, weights=[coefficients[index]]))
        elif operation == "MAX":
            step.add(WinnerGradient(dy, layout(step.read, winners), dx, index))
        else:
            others = [layout(step.read, blob) for i, blob in enumerate(bottom) if i != index]
            step.add(Combine("PROD", [dy, *others], dx))
    return step


def bind_split_backward(top: Blobs, bottom: Blob) -> Step:
    step, layout = Step("eltwise"), layout_at_hand(bottom)
    terms = [layout(step.read_diff, blob) for blob in top]
    return step.add(Combine("SUM", terms, layout(step.overwrite_diff, bottom)))
