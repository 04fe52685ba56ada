"""Maximum likelihood: estimates, standard errors and deviance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special, stats

from pmglm.arrays import Floats
from pmglm.design import responses
from pmglm.families.at import At, Linked
from pmglm.inference.maximum.estimate import Maximum, maximise
from pmglm.inference.maximum.null import null_predictors
from pmglm.spec import Spec
from pmglm.summaries import Results, tails


@dataclass(frozen=True)
class GoodnessOfFit:
    """The deviance against its chi-squared distribution. A small p-value says that the model fits badly.

    Attributes
    ----------
    deviance
        The model's deviance.
    df
        The residual degrees of freedom.
    p_value
        The probability of a deviance at least as large under a right model.

    Examples
    --------
    >>> mle.goodness_of_fit.p_value
    """

    deviance: float
    df: int
    p_value: float


class MLE:
    """The maximum-likelihood fit of a model. Get one from `Model.mle()`.

    Standard errors come from the observed information, with every parameter, a dispersion too, estimated
    by maximum likelihood. They are NaN where the estimate is at the edge of its range, and 0 where it is fixed.

    Examples
    --------
    The examples of the members use this fit of heart disease and snoring.

    >>> import pmglm
    >>> mle = pmglm.Model("prop(cases, n) ~ snoring", pmglm.datasets.snoring(), "binomial").mle()
    >>> mle
    """

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._maximum: Maximum = maximise(spec)
        self._labels = pd.Index(spec.labels)
        self._at = spec.at(self._maximum.etas, spec.data)

    @property
    def coef(self) -> pd.Series:
        """The estimates by label. A parameter with no formula is on its own scale.

        Examples
        --------
        >>> mle.coef
        """
        return pd.Series(self._maximum.estimates, self._labels, name="coef", copy=True)

    @property
    def se(self) -> pd.Series:
        """The standard errors by label.

        Examples
        --------
        >>> mle.se
        """
        return pd.Series(np.sqrt(self._maximum.covariance.diagonal()), self._labels, name="se")

    @property
    def cov(self) -> pd.DataFrame:
        """The estimates' covariance.

        Examples
        --------
        >>> mle.cov
        """
        return Results(self._maximum.covariance, self._labels, self._labels, copy=True)

    @property
    def loglik(self) -> float:
        """The log-likelihood, with all its constants.

        Examples
        --------
        >>> mle.loglik
        """
        return self._maximum.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's information criterion, -2 loglik + 2 k, where k counts every parameter that is not fixed.

        Examples
        --------
        >>> mle.aic
        """
        return 2 * (len(self._spec.free_labels) - self.loglik)

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom.

        They are the rows, by their weights, less the coefficients and cutpoints that are not fixed. A multinomial row
        counts once for each category but the first.

        Examples
        --------
        >>> mle.df_resid
        """
        used = sum(len(part.free) for part in self._spec.parts if not part.constant or part.parameter.cutpoint)
        return int(self._counted.sum()) * max(len(self._spec.family.cells) - 1, 1) - used

    @property
    def _counted(self) -> Floats:
        return self._spec.weights * (responses.units(self._spec.data) > 0)

    @cached_property
    def deviance(self) -> float:
        """The deviance, -2 [L(fitted) - L(saturated)].

        It is multiplied by the dispersion where R's `glm` does so, and for the Gaussian it is therefore the residual
        sum of squares. The saturated model gives each row its own `mu`.

        Examples
        --------
        >>> mle.deviance
        """
        return self._deviance(self._at)

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with an intercept and any offset for the main formula, and other parameters as fitted.

        Examples
        --------
        >>> 1 - mle.deviance / mle.null_deviance  # the share of the deviance that is explained
        """
        etas = null_predictors(self._spec, self._maximum.etas)
        return self._deviance(self._at.having(**{name: replace(self._at[name], eta=eta) for name, eta in etas.items()}))

    @np.errstate(all="ignore")
    def _deviance(self, at: At) -> float:
        family = self._spec.family
        rows = 2 * (self._saturated - family.log_density(at)) * family.deviance_factor(at)
        return float(np.sum(self._spec.weights * rows, where=self._spec.weights > 0))

    @cached_property
    def _saturated(self) -> Floats:
        return self._spec.family.saturated(self._at)

    @property
    def goodness_of_fit(self) -> GoodnessOfFit | None:
        """The deviance test, or None where it is not valid.

        It needs binomial or Poisson rows with every expected count at least 1 and four in five at least 5.
        So it never applies to ungrouped binary rows.

        Examples
        --------
        >>> mle.goodness_of_fit
        """
        expected = self._spec.family.expected_counts(self._at)
        if expected is None or self.df_resid < 1 or self._maximum.on_constraint:
            return None
        expected = np.broadcast_to(expected, (len(expected), len(self._counted)))[:, self._counted > 0]
        if expected.min() < 1 or np.mean(expected >= 5) < 0.8:
            return None
        return GoodnessOfFit(self.deviance, self.df_resid, float(stats.chi2.sf(self.deviance, self.df_resid)))

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Tabulate the estimates, with Wald's intervals and tests.

        The interval of a parameter with no formula is made on its link's scale, so it stays in range.

        Parameters
        ----------
        prob
            The probability that each interval holds.

        Returns
        -------
        DataFrame
            It has a row for each label, with `coef`, `se`, `lower` and `upper`, and for coefficients the `z` and
            `p_value` against 0.

        Examples
        --------
        >>> mle.summary()
        """
        coef, se = self.coef, self.se
        reach = special.ndtri(tails(prob)[1])
        table = Results({"coef": coef, "se": se, "lower": coef - reach * se, "upper": coef + reach * se})
        table["z"] = (coef / se).drop(list(self._spec.fixed))
        for part in self._spec.parts:
            if part.constant and part.free:
                eta, link = self._maximum.etas[part.name][0], part.parameter.link
                spread = reach * se[part.name] * 2e-6 / (link.inverse(eta + 1e-6) - link.inverse(eta - 1e-6) or np.nan)
                ends = Linked(eta + np.array([-spread, spread]), link).value
                table.loc[part.name, ["lower", "upper", "z"]] = [*ends, np.nan]
        return table.assign(p_value=2 * special.ndtr(-abs(table["z"])))

    def __repr__(self) -> str:
        family = self._spec.family
        lines = [
            f"Maximum likelihood: {self._spec.design.schema.formula} ({family.name}, {family.link} link)",
            self.summary().to_string(float_format="{:#.5g}".format, na_rep="", col_space=12),
            f"Log-likelihood {self.loglik:.4f}, AIC {self.aic:.4f}",
            f"Deviance {self.deviance:.4f} on {self.df_resid:,} degrees of freedom; "
            f"null deviance {self.null_deviance:.4f}",
        ]
        if test := self.goodness_of_fit:
            lines.append(f"Goodness of fit by the deviance: p = {test.p_value:.3g}")
        for name in self._maximum.at_limit:
            lines.append(f"{name} is at the end of its range: this is the {family.limits[name]} model.")
        if self._maximum.on_constraint:
            lines.append(
                "The maximum is on the edge of the family's range, where standard errors do not apply. Use fit()."
            )
        return "\n".join(lines)
