"""The exceptions. A bad argument is a plain ValueError or TypeError instead."""


class CudnnError(RuntimeError):
    """A failure of cuDNN, or of the driver, cuBLAS or NVRTC around it.

    Attributes:
        function: The C function that failed, or None if none was called.
        status: The code that it returned, or None.
        explanation: The library's own words, which may be empty.
    """

    def __init__(
        self,
        message: str,
        function: str | None = None,
        status: int | None = None,
        explanation: str = "",
    ) -> None:
        super().__init__(message)
        self.function = function
        self.status = status
        self.explanation = explanation


class UnavailableError(CudnnError):
    """A library, the driver or a GPU is missing, or cannot be used by this process."""


class OutOfMemoryError(CudnnError):
    """Device memory or pinned host memory ran out. Freeing some and retrying is safe."""


class NotSupportedError(CudnnError):
    """The request is valid, but the library has no way to carry it out."""


class CompileError(CudnnError):
    """NVRTC refused a kernel's source. The explanation is the compiler's log."""
