"""One fit from fits to imputed tables."""

from pmglm.pooling.pooled import Pooled, pool

__all__ = ["Pooled", "pool"]
