from typing import Any

from numpy.typing import NDArray

def release(content: NDArray[Any]) -> None: ...
