"""Storage, blobs, layers and the steps that they bind."""
