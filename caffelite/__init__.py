"""Caffe as a package that pip installs."""
