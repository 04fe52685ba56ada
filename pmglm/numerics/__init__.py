"""Mathematics that is written once and then runs on NumPy arrays, on PyTensor tensors, or as machine code."""
