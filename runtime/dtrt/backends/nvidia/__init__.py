"""What the `cuda` and `tensorrt` backends share: the GPU, its streams, and the lanes that batches run in."""
