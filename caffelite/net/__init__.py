"""Nets: the graph, its wiring, the plan that runs it, and pycaffe's Net on top."""

from caffelite.net.net import Net

__all__ = ["Net"]
