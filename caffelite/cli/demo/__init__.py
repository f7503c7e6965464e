"""The data, prototxts and picture of `caffelite demo`."""
