"""The likelihood-ratio test of one model inside another."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from pmglm.design import responses
from pmglm.errors import PmglmError, listing
from pmglm.model import Model
from pmglm.spec import Part, Spec


@dataclass(frozen=True)
class LikelihoodRatioTest:
    """What `lrt` returns.

    Attributes
    ----------
    statistic
        Twice the gain in log-likelihood.
    df
        The number of parameters added.
    p_value
        The p-value against the smaller model.
    boundary
        Whether the smaller model lies at the end of a parameter's range.

    Examples
    --------
    >>> test.statistic, test.df
    """

    statistic: float
    df: int
    p_value: float
    boundary: bool  # the smaller model lies at the end of a parameter's range

    def __repr__(self) -> str:
        mixture = f"an even mixture of chi-squared({self.df - 1}) and " if self.boundary else ""
        return f"Likelihood ratio {self.statistic:.4f} against {mixture}chi-squared({self.df}): p = {self.p_value:.3g}"


def lrt(smaller: Model, larger: Model) -> LikelihoodRatioTest:
    """Test a model against a larger one that contains it, by their likelihood ratio.

    Nesting is judged by what the columns span, not by their names; a model that fixes a parameter lies inside
    the one that leaves it free. Where the smaller family is the larger
    one at the end of a parameter's range, as the Poisson is the negative binomial with infinite `m`, the
    statistic is referred to an even mixture of chi-squared distributions with df - 1 and df degrees.

    Parameters
    ----------
    smaller, larger
        Two models of the same observations. Their order does not matter.

    Returns
    -------
    LikelihoodRatioTest
        The statistic, its degrees of freedom and its p-value.

    Examples
    --------
    >>> import pmglm
    >>> model = pmglm.Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial")
    >>> test = pmglm.lrt(model.replace(formula="prop(cases, n) ~ 1"), model)
    >>> test
    """
    if not (isinstance(smaller, Model) and isinstance(larger, Model)):
        raise PmglmError("lrt takes two models, as in lrt(model.replace(formula='y ~ 1'), model).")
    smaller, larger = sorted([smaller, larger], key=lambda model: _size(model._spec))
    small, large = smaller._spec, larger._spec
    small.require_same_observations(large, "A likelihood-ratio test")
    if small.data.keys() != large.data.keys() or not all(
        np.array_equal(v, large.data[k]) for k, v in small.data.items()
    ):
        raise _not_nested("their rows have different precisions or standard errors")
    boundary = _boundary(small, large)
    ours, theirs = responses.recorded(small.data), responses.recorded(large.data)
    if ours.keys() != theirs.keys() or not all(np.array_equal(ours[name], theirs[name]) for name in ours):
        raise _not_nested("their responses are written with different trials or bounds, or in another order")
    for part in small.parts:
        if part.name not in {other.name for other in large.parts}:
            raise _not_nested(f"the larger one has no {part.name}")
        _require_spanned(small, part, large, large.part(part.name))
    df = _size(large) - _size(small)
    if df == 0:
        raise PmglmError("The two models are the same model, so there is nothing to test.")
    statistic = max(2 * (larger.mle().loglik - smaller.mle().loglik), 0.0)
    p_value = stats.chi2.sf(statistic, df)
    if boundary:
        p_value = (p_value + (stats.chi2.sf(statistic, df - 1) if df > 1 else statistic < 1e-6)) / 2
    return LikelihoodRatioTest(statistic, df, float(p_value), boundary)


def _size(spec: Spec) -> int:
    return sum(len(part.free) for part in spec.parts)


def _not_nested(reason: str) -> PmglmError:
    return PmglmError(f"The models are not nested: {reason}. Compare them with pmglm.compare, or by their AIC.")


def _boundary(small: Spec, large: Spec) -> bool:
    if small.family.link != large.family.link:
        raise _not_nested(f"one has the {small.family.link} link and the other the {large.family.link}")
    if small.family.name == large.family.name:
        return False
    for name, simpler in large.family.contains.items():
        if simpler == small.family.name and not large.part(name).fixed and large.part(name).constant:
            return False
    for name, simpler in large.family.limits.items():
        if simpler == small.family.name:
            if not large.part(name).constant:
                raise _not_nested(f"in the {simpler} family, the coefficients of the formula for {name} mean nothing")
            if large.part(name).fixed:
                raise _not_nested(f"{name} is fixed, so it cannot reach the {simpler} family")
            return True
    raise _not_nested(f"the {small.family.name} family is not the {large.family.name} with one parameter at its limit")


def _require_spanned(small: Spec, inner: Part, large: Spec, outer: Part) -> None:
    """Refuse unless the outer part can give every predictor that the inner part can."""
    own, other = inner.predictor(small.rows), outer.predictor(large.rows)
    offsets = inner.eta(own, inner.fixed_coefficients), outer.eta(other, outer.fixed_coefficients)
    fixed = listing(dict.fromkeys(part.labels[j] for part in (inner, outer) for j in part.fixed))
    wanted = np.column_stack([own.x[:, inner.free], offsets[0] - offsets[1]])
    names = [*(inner.labels[j] for j in inner.free), fixed if inner.fixed or outer.fixed else "the offset"]
    basis = other.x[:, outer.free] / outer.spreads[outer.free]
    if outer is large.parts[0] and (shifts := [part for part in large.parts if part.parameter.moves]):
        everywhere = sorted(set.intersection(*(set(part.free) for part in shifts)))  # so cs(x) contains x
        basis = np.hstack([basis, (shifts[0].predictor(large.rows).x / shifts[0].spreads)[:, everywhere]])
    if (takers := large.intercepts_of(outer)) and not any(0 in part.fixed for part in takers):
        basis = np.column_stack([np.ones(len(basis)), basis - basis.mean(axis=0)])
    left = wanted - basis @ np.linalg.lstsq(basis, wanted, rcond=1e-12)[0]
    allowed = 1e-6 * wanted.std(axis=0) + 1e-10 * abs(wanted).max(axis=0)
    allowed[-1] += 1e-12 * abs(offsets[0]).max()
    for k in np.flatnonzero(np.sqrt(np.mean(left**2, axis=0)) > allowed):
        raise _not_nested(f"the larger one cannot reproduce {names[k]} of the other")
