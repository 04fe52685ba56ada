"""Bounds far above real use, past which a formula is refused before anything large is allocated."""

FORMULA_LENGTH = 200_000  # characters
NESTING = 40  # calls and operators inside one another; a sum of any length counts once
TERMS = 20_000
INTERACTION_ORDER = 8
BASIS_SIZE = 100  # columns of one polynomial or spline
TERM_COLUMNS = 5_000
COLUMNS = 20_000
CELLS = 1_000_000_000  # rows x columns of one formula: 8 GB
CORRELATED_EFFECTS = 8
MONOTONIC_LEVELS = 50
TIMES = 100_000  # of an autoregression, over all its series
AREAS = 50_000
AREA_WORK = 20_000_000_000  # a bound on the operations that factorising the neighbours takes; maps stay far below it
KIN = 3_000  # fitted levels under a known covariance
KIN_LABELS = 6_000  # those and the others of the matrix
DENSE_LABELS = 20_000  # of any matrix that is not given as sparse
MAGNITUDE = 1e150  # sums of squares of larger numbers overflow
SURFACE_SIZE = 300  # columns of s(x, z)
PROCESS_SIZE = 1_500  # columns of one Gaussian process
PROCESS_CELLS = 100_000_000  # those times the rows
PROCESSES = {1: 20, 2: 6}  # levels in gp(by=), by the number of inputs
