"""The base of layer types that only OpenCV defines. They have no parameter block of their own."""

from __future__ import annotations

import math
from collections.abc import Mapping

from caffelite.core.layer import Layer, describe
from caffelite.errors import DefinitionError
from caffelite.logs import logger
from caffelite.proto.flat_settings import flat_settings

_FLAGS = {"true": 1.0, "false": 0.0}


class LooseLayer(Layer):
    """As in OpenCV, a setting counts by its name, in whichever `..._param` block it stands."""

    reads_any_block = True

    def read_settings(self, numbers: Mapping[str, float], words: Mapping[str, str] = {}) -> None:
        """Set `self.numbers` and `self.words` to these defaults, or to what the definition says."""
        self.numbers, self.words = dict(numbers), dict(words)
        for name, values in flat_settings(self.param).items():
            if name in numbers:
                self.numbers[name] = _number(name, values[-1])
            elif name in words:
                self.words[name] = values[-1]
            else:
                known = ", ".join([*numbers, *words]) or "no settings"
                logger.warning(
                    "%s: %s has no effect; it reads %s.", describe(self.param), name, known
                )

    def whole_number(self, name: str) -> int:
        if not (self.numbers[name].is_integer() and self.numbers[name] > 0):
            raise DefinitionError(f"needs a whole, positive {name}, not {self.numbers[name]:g}")
        return int(self.numbers[name])

    def choice(self, name: str, *choices: str) -> str:
        if self.words[name] not in choices:
            raise DefinitionError(
                f'{name} must be {" or ".join(choices)}, not "{self.words[name]}"'
            )
        return self.words[name]


def _number(name: str, text: str) -> float:
    try:
        value = float(_FLAGS.get(text.lower(), text.rstrip("fF")))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise DefinitionError(f'{name} must be a number, not "{text}"')
    return value
