"""Sums over very many rows under every draw, from all the rows under a few draws and a few rows under all the draws.

A sample of n of the N rows gives an estimate s under every draw. It misses the true sum a by sqrt(N / n) posterior
sds, but by nearly the same amount under each draw. So all rows are read under a few draws, and

    a - s  ~  c + b s + g'theta

is fitted to those by least squares, where theta holds the parameters. What is left is the sample's error in the small
part of the sum that is not linear. It is measured, in the reported quantities, on draws that the fit did not use.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.errors import PmglmError
from pmglm.posterior.draws import Posterior
from pmglm.spec import Spec
from pmglm.spec.slices import summed
from pmglm.terms import Variable

MOST_ERROR = 0.01
"""The root mean square, over draws, that the error in any reported quantity may reach, in its posterior sds."""

_SPARE, _TRIED = 16, 20  # draws: beyond one and a half for each parameter, and on which the error is measured

type Sums = Callable[[Posterior], Floats]
"""Over some rows, with the draws along the last axis."""

type Reported = Callable[[Floats], Floats]
"""The quantities x draws that follow from such sums."""


@dataclass(frozen=True, eq=False)
class Correction:
    posterior: Posterior
    variables: Sequence[Variable]  # on which the sums may depend

    @cached_property
    def few(self) -> Posterior:
        """The draws under which to read every row."""
        return self.posterior.thinned(3 * sum(len(v.labels) for v in self.variables) // 2 + _SPARE + _TRIED)

    @property
    def pays(self) -> bool:
        return 2 * self.few.size < self.posterior.size

    @np.errstate(all="ignore")
    def applied(self, exact: Floats, sample: Sums, reported: Reported, slack: float = 1.0) -> Floats | None:
        """The sums under every draw, given the `exact` ones under the `few`. None if the error is too large."""
        truth, count = reported(exact), self.few.size
        on_few, on_all = (sample(each).reshape(-1, each.size) for each in (self.few, self.posterior))
        if not all(np.isfinite(each).all() for each in (exact, on_few, on_all)):
            return None
        x_few, x_all = self._regressors()
        tried = np.isin(np.arange(count), np.arange(_TRIED) * count // _TRIED)
        b, g = _least_squares((exact.reshape(-1, count) - on_few)[:, ~tried], on_few[:, ~tried], x_few[:, ~tried])
        again, found = (
            ((1 + b) * s + g @ x).reshape(*exact.shape[:-1], -1) for s, x in ((on_few, x_few), (on_all, x_all))
        )
        try:
            errors, sds = (reported(again) - truth)[:, tried], reported(found).std(axis=1)
        except PmglmError:  # a ratio of averages that the correction has taken below 0
            return None
        rounding = 1e-12 * np.maximum(abs(truth).max(axis=1), np.median(abs(exact)))
        return found if (np.sqrt(np.mean(errors**2, axis=1)) <= slack * MOST_ERROR * sds + rounding).all() else None

    def _regressors(self) -> list[Floats]:
        """A row of ones and the standardised parameters, under the few draws and under all."""
        few, every = (np.vstack([each.flat(v) for v in self.variables]) for each in (self.few, self.posterior))
        centre, spread, varies = every.mean(axis=1)[:, None], every.std(axis=1)[:, None], np.ptp(every, axis=1) > 0
        return [np.vstack([np.ones(x.shape[1]), ((x - centre) / spread)[varies]]) for x in (few, every)]


def _least_squares(y: Floats, own: Floats, shared: Floats) -> tuple[Floats, Floats]:
    """b and g in y ~ b own + g @ shared, for each row of y and of `own`. b is 0 where `own` adds nothing."""
    inverse = np.linalg.pinv(shared, rcond=1e-8)
    rest = own - own @ inverse @ shared
    floor = 1e-8 * own.var(axis=1) + 1e-20 * own.mean(axis=1) ** 2
    b = np.nan_to_num(np.mean(rest * (y - y @ inverse @ shared), axis=1) / (np.mean(rest**2, axis=1) + floor))[:, None]
    return b, (y - b * own) @ inverse


def over_fitted_rows(sums: Sums, posterior: Posterior, reported: Reported, slack: float = 1.0) -> Floats:
    """What is reported of sums that count each fitted row by its weight. A partitioned table's sample is its model's.

    The error may be `slack` times the usual.
    """
    if not posterior.spec.design.whole:
        return reported(sums(posterior))

    def exact(under: Posterior) -> Floats:
        return summed(under.spec, partial(_of_slice, sums, under.portable()), f"Summing {under.size:,} draws over")

    correction = Correction(posterior, posterior.spec.variables)
    found = correction.applied(exact(correction.few), sums, reported, slack) if correction.pays else None
    return reported(exact(posterior) if found is None else found)


def _of_slice(sums: Sums, posterior: Posterior, rows: Spec, _: Ints) -> Floats:
    return sums(replace(posterior, spec=rows))
