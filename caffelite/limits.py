"""Sizes past which input is refused before memory is taken. All lie well above real use."""

MAX_PROTOTXT_BYTES = 64 * 2**20
MAX_PROTOTXT_NESTING = 32
MAX_LAYERS = 100_000
MAX_AXES = 32  # Caffe's limit, and numpy 1's.
MAX_BLOB_COUNT = 2**31 - 1  # Caffe's limit, so every blob that we save opens there.
MAX_IMAGE_PIXELS = 2**27
MAX_FILE_BYTES = 2**31 - 1  # Of any file read whole; protobuf's limit for one message.
