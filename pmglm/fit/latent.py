from pmglm.fit.core import FitCore


class Latents(FitCore):
    pass
