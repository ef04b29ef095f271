"""The backend for NVIDIA GPUs, on the CUDA driver API. It needs no CUDA toolkit."""
