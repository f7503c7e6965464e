"""The parts of compare_with_caffe.py."""
