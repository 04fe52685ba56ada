"""Samples of a stated size: two that try the regularisation, some separated, some with more columns than rows."""

from dataclasses import replace

from benchmarks.sweep.case import Case
from benchmarks.sweep.models import MODELS

_BY_NAME = {case.name: case for case in MODELS}
_NUCLEI = ["radius", "texture", "perimeter", "area", "smoothness", "compactness", "concavity", "symmetry"]
_TUMOURS = "y ~ " + " + ".join(f"x_{name}_{kind}" for name in _NUCLEI for kind in ("mean", "se", "worst"))
_SPECTRUM = "fat ~ " + " + ".join(f"x_{k:03d}" for k in range(1, 101, 2))
_BATTING = "Salary ~ AtBat + Hits + HmRun + Runs + RBI + Walks + Years + CAtBat + CHits + CHmRun + CRuns + CRBI"
_IRIS = "Sepal_Length + Sepal_Width + Petal_Length + Petal_Width"

# Each is a model, the rows in a sample, and the number of samples.
SCARCE = [
    (replace(_BY_NAME["diabetes"], name="pima-30"), 30, 30),
    (replace(_BY_NAME["biopsy"], name="biopsy-40"), 40, 30),
    (replace(_BY_NAME["biopsy"], name="separated-biopsy"), 15, 5),
    (Case("separated-setosa", "datasets/iris", f"Species['setosa'] ~ {_IRIS}", "bernoulli"), 20, 5),
    (Case("separated-species", "datasets/iris", f"Species ~ {_IRIS}", "categorical"), 24, 5),
    (Case("separated-crabs", "MASS/crabs", "sp ~ FL + RW + CL + CW + BD", "bernoulli", "probit"), 25, 5),
    (Case("wide-tumours", "dslabs/brca", _TUMOURS, "bernoulli"), 20, 5),
    (Case("wide-spectra", "modeldata/meats", _SPECTRUM), 30, 3),
    (Case("wide-batting", "ISLR/Hitters", _BATTING, "lognormal"), 10, 5),
    (Case("wide-cars", "datasets/mtcars", "mpg ~ cyl + disp + hp + drat + wt + qsec + gear + carb"), 8, 5),
]
