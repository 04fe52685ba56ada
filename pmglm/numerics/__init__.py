"""Mathematics that is written once for arrays, tensors and traced expressions, and small helpers for arrays."""
