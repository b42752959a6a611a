"""The kernel matrix on a CUDA card, in PyTorch and Triton. Only ``device="cuda"`` imports this package."""
