"""What feeds the data layers: databases, list files, transforms and prefetching.

A source turns a `Deal` into a batch. It is a pure function, so it does not matter which thread
calls it, or how far ahead.
"""
