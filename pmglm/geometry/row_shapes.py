"""A simple shape for each row's likelihood along one predictor, by which to centre what moves that predictor.

Most rows have a peak, and get a parabola. But the likelihood of a binary outcome, a zero count or a censored time is
a step. However steep the step is, it only cuts a wide normal in two, where a parabola would squeeze it to a point. So
such a row gets the shape Phi(rate (eta - middle)), and from that the parabola which gives a normal the same mean and
variance as the step does (Rasmussen and Williams 2006, "Gaussian Processes for Machine Learning", section 3.6).
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from pmglm.arrays import Floats, Real
from pmglm.geometry.curvature import row_curvature
from pmglm.numerics import ops
from pmglm.spec import Part, Spec

_FAR = 30.0  # units from the predictor, where a step has levelled out
_LEAST_FALL = 3.0  # of the log-likelihood, across a step
_HALVINGS = 24


class Shape(NamedTuple):
    """The log-likelihood is about `shift` eta - `information` eta^2 / 2, or else log Phi(`rate` (eta - `middle`))."""

    information: Real
    shift: Real
    rate: Real  # 0 on a row with a parabola
    middle: Real

    def sharpened(self, log_gain: Real) -> "Shape":
        """With the noise's precision multiplied by exp(log_gain)."""
        root = ops.exp(log_gain / 2)
        return Shape(root * root * self.information, root * root * self.shift, root * self.rate, self.middle)

    def parabola(self, eta: Real, spread: tuple[Real, Real] | None = None) -> tuple[Real, Real]:
        """Minus the curvature, and the slope at eta. A step needs the mean and variance of what is added to eta."""
        information, slope = self.information, self.shift - self.information * eta
        if spread is None:
            return information, slope
        mean, variance = spread
        rate = self.rate / ops.sqrt(1 + self.rate**2 * variance)
        w = rate * (eta + mean - self.middle)
        w = ops.where(w > -30.0, w, -30.0)  # beyond which `bend` runs out of digits
        ratio = ops.exp(-w * w / 2 - ops.LOG_ROOT_2PI - ops.log_ndtr(w))
        bend = rate * rate * ratio * (ratio + w)
        left = 1 - variance * bend  # the share of the variance that the step leaves
        return information + bend / left, slope + (bend * mean + rate * ratio) / left


def shape_of(spec: Spec, part: Part, etas: Mapping[str, Floats], rows: np.ndarray | slice = slice(None)) -> Shape:
    """That of these fitted rows along one of the family's parts, near these predictors."""
    own, k = [etas[each.name][rows] for each in spec.parts], spec.parts.index(part)
    data, weights = {name: column[rows] for name, column in spec.data.items()}, spec.weights[rows]
    kernel = spec.family.likelihood_kernel(tuple(data))

    def at(eta: Floats) -> list[Floats]:
        return kernel([*own[:k], eta, *own[k + 1 :]], {**data, "weight": weights, "barrier": 0.0})

    eta, information = own[k], row_curvature(spec, part, own, data, weights)
    height, *scores = at(eta)
    shift = information * eta + np.nan_to_num(scores[k], posinf=0.0, neginf=0.0)
    low, high = eta - _FAR * part.default.unit, eta + _FAR * part.default.unit
    below, above = (np.nan_to_num(at(end)[0], nan=-np.inf, neginf=-np.inf) for end in (low, high))
    top = np.maximum(below, above)
    if not (step := (top >= height) & (np.minimum(below, above) < top - _LEAST_FALL)).any():
        return Shape(information, shift, 0 * eta, 0 * eta)
    foot, crest = np.where(above > below, low, high), np.where(above > below, high, low)
    first, second = (_crossing(lambda x: at(x)[0], top + special.log_ndtr(w), foot, crest) for w in (-1, 1))
    step &= first != second
    rate = step * 2 / np.where(step, second - first, 1.0)
    return Shape(information * ~step, shift * ~step, rate, (first + second) / 2)


def _crossing(function: Callable[[Floats], Floats], level: Floats, foot: Floats, crest: Floats) -> Floats:
    """Where a function that rises from the foot to the crest passes a level."""
    for _ in range(_HALVINGS):
        middle = (foot + crest) / 2
        above = function(middle) > level
        foot, crest = np.where(above, foot, middle), np.where(above, middle, crest)
    return (foot + crest) / 2
