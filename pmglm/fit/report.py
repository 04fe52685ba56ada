from pmglm.fit.core import FitCore


class Reporting(FitCore):
    pass
