"""Checks a layer's backward against finite differences of its forward."""

from caffelite.gradient_check.checker import GradientChecker, GradientError

__all__ = ["GradientChecker", "GradientError"]
