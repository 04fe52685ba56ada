"""The fit of a partitioned table, whose specification holds only a weighted sample of the rows.

A method of `Fit` is refused here unless this file says how it serves, so that none can take the sample for the table.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn

from pmglm.design.partitioned.whole import refusal
from pmglm.fit import Fit, cross_validation, latent, quantities
from pmglm.inference.diagnosis.report import Run
from pmglm.inference.sampling.options import Options
from pmglm.numerics import thinning
from pmglm.plots.style import footnote
from pmglm.posterior.partitioned import scores
from pmglm.posterior.partitioned.sample import described, uniform
from pmglm.spec import Spec
from pmglm.summaries import NOTE

if TYPE_CHECKING:
    from pmglm.posterior.scoring.elpd import LOO

_SAMPLE = 4  # times `thinning.SIZE`: the rows of a check or a picture

AS_THEY_ARE = (
    # These read the draws and the exact totals.
    *("model", "diagnosis", "summary", "ratios", "probability", "estimate", "group_effects", "plot_group_effects"),
    *("idata", "save"),
    # These know a partitioned table when they meet one.
    *("predict", "latent", "latent_residuals", "residuals", "means", "effects", "ranks", "exceedance"),
    *("r2", "latent_r2", "prior_sensitivity"),
    # These let a few weighted rows stand for any table.
    *("icc", "plot_smooth"),
)
ON_A_SAMPLE = (
    *("check", "plot_check", "plot_ppc", "plot_residuals", "plot_effect", "plot_survival", "plot_latent"),
    "plot_latent_residuals",
)
_INSTEAD = {
    "kfold": "Use loo().",
    "structural_zeros": "Their expected number is (1 - fit.latent('z')['mean']).sum().compute(), for rows of weight 1.",
    "surprising": "Use fit.residuals().abs().nlargest(10).compute().",
    "to_arviz": "fit.idata has the draws.",
}


def fit_of(spec: Spec, run: Run, options: Options, model: Any) -> Fit:
    return (PartitionedFit if spec.design.whole else Fit)(spec, run, options, model)


class PartitionedFit(Fit):
    """A `Fit` whose table is a Dask DataFrame."""

    _last_sample: tuple[frozenset[str], Spec] | None = None

    def _sample(self, columns: list[Any]) -> Spec:
        """Rows at random, with these columns. Those of the last pass serve again if they have them."""
        if not all(isinstance(name, str) for name in columns):
            raise refusal("A column of values as by= or order=", "Put it in the table, and give its name.")
        further = frozenset(columns).difference(self._spec.design.schema.columns)
        if self._last_sample is None or not further <= self._last_sample[0]:
            size = _SAMPLE * thinning.SIZE
            self._last_sample = further, uniform(self._spec, size, further, self._options.progressbar)
        return self._last_sample[1]

    @wraps(Fit.plot_forest)
    def plot_forest(self, labels: Any = None, kind: Any = None, **options: Any) -> Any:
        if kind in ("studies", "study_ratios") and latent.has_studies(self._spec.family):
            raise refusal("A forest plot of every study", "Use the lazy table of latent().")
        return super().plot_forest(labels, kind or "coefficients", **options)

    @wraps(Fit.draws)
    def draws(self, quantity: str, data: Any = None, *arguments: Any, **options: Any) -> Any:
        if data is None and quantity in quantities.of_rows(self._spec):
            raise refusal(f"draws({quantity!r}) of every row", "Give it some rows, as in data=table.head(100).")
        return super().draws(quantity, data, *arguments, **options)

    @wraps(Fit.survival)
    def survival(self, data: Any = None, *arguments: Any, **options: Any) -> Any:
        if data is None:
            raise refusal("survival() of every row", "Give it some rows, as in data=table.head(100).")
        return super().survival(data, *arguments, **options)

    @wraps(Fit.loo)
    def loo(self, refit: bool = False) -> "LOO":
        from pmglm.posterior.scoring.elpd import as_summed_loo  # imports ArviZ, which a fit does without

        posterior, diagnosis = self._posterior, self.diagnosis
        sums = cross_validation.whole_scores({"The ": (posterior, diagnosis)}, refit, self._options.progressbar)
        pointwise = scores.pointwise(posterior, cross_validation.efficiency(posterior, diagnosis))
        return as_summed_loo(sums, posterior.size, pointwise)


def _on_a_sample(method: Callable[..., Any]) -> Callable[..., Any]:
    """The method of a fit with the same draws and some rows at random. Its table or its picture says how many."""

    @wraps(method)
    def sampled(self: PartitionedFit, *arguments: Any, **options: Any) -> Any:
        given = inspect.signature(method).bind(self, *arguments, **options).arguments
        if given.get("data") is not None:
            return method(self, *arguments, **options)
        columns = [given[name] for name in ("by", "order") if given.get(name) is not None]
        if method is Fit.plot_latent:
            columns = [each for each in columns if not (isinstance(each, str) and each == "eta")]
        sample = self._sample(columns)
        found, rows = (
            method(Fit(sample, self._run, self._options), *arguments, **options),
            described(sample, self._spec),
        )
        if method is not Fit.check:
            footnote(found[-1] if isinstance(found, list) else found, f"From {rows}")
        elif len(sample.rows) < self._spec.totals.rows:
            found.attrs[NOTE] = f"This checks {rows}, and its observed values are theirs."
            found.attrs["not tested"] += ["correlation between rows that are nearer than the sample's"] * (
                given.get("order") is not None
            )
        return found

    return sampled


def _refused(name: str) -> Any:
    def refused(self: PartitionedFit, *arguments: Any, **options: Any) -> NoReturn:
        raise refusal(f"{name}()", _INSTEAD.get(name, ""))

    return wraps(member)(refused) if inspect.isfunction(member := vars(Fit)[name]) else property(refused)


for _name in vars(Fit).keys() - vars(PartitionedFit).keys() - set(AS_THEY_ARE):
    if not _name.startswith("_"):
        setattr(PartitionedFit, _name, _on_a_sample(vars(Fit)[_name]) if _name in ON_A_SAMPLE else _refused(_name))
