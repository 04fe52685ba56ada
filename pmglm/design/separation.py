"""Finding the directions along which a likelihood rises for ever, so that it has no maximum."""

import numpy as np
from scipy.optimize import nnls

from pmglm.arrays import Bools, Floats, Ints
from pmglm.formula.rank import RowSpace, row_space, spread_rows

_BATCH = 500  # constraints taken on at a time


def separated_columns(x: Floats, sign: Ints) -> list[int]:
    """The columns whose coefficients can run off to infinity; empty if none can.

    `sign[i]` is +1 where row i's likelihood keeps rising as its predictor goes to +inf, -1 likewise
    for -inf, and 0 where it has a finite optimum. A direction d separates if sign * (x @ d) >= 0,
    x @ d = 0 where sign is 0, and x @ d is not all zero. The result lists the columns with a non-zero
    entry in some such direction: under complete separation that is all of them.
    """
    signs = np.asarray(sign, np.float64)
    if not x.size or not signs.any():
        return []
    sample = spread_rows(*x.shape)
    if sample is not None:
        separated, space = _set_aside(x[sample], signs[sample])
        if not separated and not space.undetermined():
            return []
    separated, space = _set_aside(x, signs)
    return space.undetermined() if separated else []


def separated_among_categories(x: Floats, codes: Ints, count: int, coefficients: Ints) -> Ints:
    """Those of the coefficients of a multinomial logit, each a row (category, column), that can run off to infinity.

    Directions d, one for each of `count` categories, separate if x @ (d[own] - d[other]) >= 0 for each row's own
    category and every other (Albert and Anderson 1984). So each row stands for `count - 1` rows of a binary problem.
    That is large, and a sample of the rows first rules out the coefficients that it bounds by itself.
    """

    def contrasts(rows: Ints) -> Floats:
        category, column = coefficients.T
        own = codes[rows, None, None]
        others = (own + np.arange(1, count)[:, None]) % count
        signs = (own == category).astype(np.int8) - (others == category)
        return (signs * x[np.ix_(rows, column)][:, None]).reshape(-1, len(coefficients))

    if len(coefficients) and (sample := spread_rows(len(x), x.shape[1])) is not None:
        few = contrasts(np.arange(len(x))[sample])
        coefficients = coefficients[_set_aside(few, np.ones(len(few)))[1].undetermined()]
    if not len(coefficients):
        return coefficients
    every = contrasts(np.flatnonzero(x[:, np.unique(coefficients[:, 1])].any(axis=1)))
    return coefficients[separated_columns(every, np.ones(len(every), dtype=int))]


def _set_aside(x: Floats, sign: Floats) -> tuple[bool, RowSpace]:
    """Whether any rows can be fitted perfectly, and the row space of those that cannot.

    The separating directions span exactly what the remaining rows leave undetermined.
    """
    rows = None
    while True:
        space = row_space(x, rows)
        remaining = np.ones(len(x), bool) if rows is None else rows
        perfect = _perfect_rows(x, sign, remaining, space)
        if not perfect.any():
            return rows is not None, space
        rows = remaining & ~perfect


def _perfect_rows(x: Floats, sign: Floats, rows: Bools, space: RowSpace) -> Bools:
    """Those of `rows` that one separating direction moves: none if there is no such direction.

    Let A hold the signed rows, in coordinates where its columns are orthonormal. The projection of A'1
    on the cone {d: Ad >= 0} is a non-negative least squares problem. It is 0 if nothing separates, and
    otherwise has length at least 1, since 1'Au >= |Au| = 1 for a unit u in the cone: no fine tolerance
    decides. Constraints join the problem as they are found to be broken.
    """
    none = np.zeros(len(x), bool)
    if not len(space.sizes):
        return none
    whiten = space.vectors / space.sizes / space.lengths[:, None]
    rounding = 1e-11 + 1e-14 / space.sizes.min()
    direction = target = (sign * rows) @ x @ whiten
    constraints, waiting = np.empty((0, len(target))), rows.copy()
    while (length := np.linalg.norm(direction)) > 0.5:
        moves = x @ (whiten @ (direction / length))
        slack = np.where(sign == 0, -np.abs(moves), sign * moves)
        broken = np.flatnonzero(waiting & (slack < -rounding))
        if not len(broken):
            return rows & (slack > 10 * rounding)
        if len(broken) > 2 * _BATCH:  # the worst, and a spread of the others
            worst = np.argpartition(slack[broken], _BATCH)[:_BATCH]
            broken = broken[np.union1d(worst, np.arange(0, len(broken), len(broken) // _BATCH))]
        waiting[broken] = False
        new, side = x[broken] @ whiten, sign[broken]
        constraints = np.vstack([constraints, new[side >= 0], -new[side <= 0]])
        direction = target + nnls(constraints.T, -target, maxiter=100 * len(constraints))[0] @ constraints
    return none
