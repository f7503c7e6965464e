import re


def number_after(words, output):
    """The number that follows the last occurrence of `words`."""
    return float(re.findall(rf"{re.escape(words)}\s*(\d+\.?\d*(?:e[-+]\d+)?)", output)[-1])
