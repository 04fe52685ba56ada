from pmglm.fit.core import FitCore


class Prediction(FitCore):
    pass
