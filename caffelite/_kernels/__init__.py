"""Compiled loops, built from the sources in pyx/. They know arrays, not layers."""
