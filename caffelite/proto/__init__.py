"""Caffe's schema, its text and binary formats, and the upgrades of old formats."""

from caffelite.proto import caffe_pb2

__all__ = ["caffe_pb2"]
