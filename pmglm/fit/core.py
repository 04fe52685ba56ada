"""What a fit holds, and its parameters' summaries."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmglm.arrays import Bools
from pmglm.design import Matrices
from pmglm.errors import PmglmError
from pmglm.inference.diagnosis import Diagnosis, Run
from pmglm.inference.options import Options
from pmglm.posterior import trees
from pmglm.posterior.draws import Posterior
from pmglm.posterior.scenario import as_frame
from pmglm.spec import Spec
from pmglm.tables import summarise


class FitCore:
    """The part of `Fit` on which the rest builds."""

    def __init__(self, spec: Spec, run: Run, options: Options) -> None:
        for array in (*run.values.values(), *run.statistics.values(), *run.latents.values()):
            array.flags.writeable = False
        self._spec, self._run, self._options = spec, run, options
        self._posterior = Posterior(spec, run.values, options.seed)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self._spec, self._run, self._options)

    def _rows(self, data: Any) -> Matrices | None:
        """New rows, checked against the fitted ones; None stands for the fitted rows."""
        return None if data is None else self._spec.design.schema.evaluate(data)

    def _some_observed(self, data: Any, rows: Matrices | None) -> Bools | None:
        """Which of these new rows have a response, if only some do. `rows` then holds none."""
        if rows is None or rows.response.values is not None:
            return None
        schema = self._spec.design.schema
        optional = schema.plan.interval_columns()
        needed = [name for name, column in schema.columns.items() if column.response and name not in optional]
        known = as_frame(data).reindex(columns=needed).notna().all(axis=1).to_numpy()
        return known if known.any() else None

    @cached_property
    def idata(self) -> xr.DataTree:
        """The ArviZ tree: `posterior`, `sample_stats` and `observed_data`. Adding to it does not change the fit."""
        return self._tree()

    def _tree(self) -> xr.DataTree:
        statistics = {name: ((), values) for name, values in self._run.statistics.items()}
        groups = {
            "posterior": trees.parameters(self._posterior, self._run.latents),
            "sample_stats": trees.by_draw(self._posterior.shape, statistics),
            "observed_data": trees.observed(self._spec),
        }
        return xr.DataTree.from_dict(groups)

    @property
    def diagnosis(self) -> Diagnosis:
        """R-hat, effective sample sizes and divergences, and in `problems` whatever is wrong, in words."""
        return self._run.diagnosis

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """A row per label: `mean`, `sd`, an equal-tailed interval, `ess_bulk`, `ess_tail` and `r_hat`."""
        return self._table(self._spec.summary_labels, prob)

    def _table(self, labels: list[str], prob: float) -> pd.DataFrame:
        table = summarise(np.array([self._posterior.by_label[label] for label in labels]), labels, prob)
        rows = pd.Index(self.diagnosis.labels).get_indexer(labels)
        return table.assign(**{name: getattr(self.diagnosis, name)[rows] for name in ("ess_bulk", "ess_tail", "r_hat")})

    def ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """exp(coefficient) for every slope that it means something for, and the same as a percent change.

        `kind` says what it is: an odds ratio under the logit link; under the log link a risk, rate or mean
        ratio. `ratio` is the posterior median, which unlike the mean is the same whichever way it is read.
        In a two-part model a ratio speaks of its own part; `effects` gives the change in E[y].
        """
        kinds = self._spec.ratio_kinds
        if not kinds:
            raise PmglmError(
                f"exp(coefficient) is not a ratio of anything under the {self._spec.family.link} link, or the model "
                "has no slopes. Use the logit or log link, or effects(variable, kind='ratio')."
            )
        draws = np.exp([self._posterior.by_label[label] for label in kinds])
        table = summarise(draws, list(kinds), prob).assign(ratio=np.median(draws, axis=1), kind=list(kinds.values()))
        percent = {"percent_change": "ratio", "percent_lower": "lower", "percent_upper": "upper"}
        table = table.assign(**{name: 100 * (table[source] - 1) for name, source in percent.items()})
        return table[["kind", "ratio", "lower", "upper", *percent]]
