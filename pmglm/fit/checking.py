from pmglm.fit.core import FitCore


class Checking(FitCore):
    pass
