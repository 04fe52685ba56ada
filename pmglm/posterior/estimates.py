"""Quantities that are worked out draw by draw, as a table or as their draws, with a word on whose they are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from pmglm.arrays import Floats
from pmglm.errors import listing
from pmglm.posterior.draws import Posterior
from pmglm.posterior.scenario import Groups
from pmglm.spec import Spec
from pmglm.summaries import NOTE, summarise
from pmglm.terms import Levels

ESTIMATE = "estimate"
"""The dimension of draws whose table has an index of several levels, or of no name."""

_AT_ONCE = 500


@dataclass(frozen=True, eq=False)
class Estimates:
    posterior: Posterior
    name: str
    values: Floats  # quantities x draws
    index: pd.Index
    note: str = ""

    def table(self, prob: float, **columns: Floats) -> pd.DataFrame:
        """`mean`, `sd`, `lower` and `upper`, and then these columns."""
        runs = (slice(start, start + _AT_ONCE) for start in range(0, len(self.index), _AT_ONCE))
        table = pd.concat([summarise(self.values[run], self.index[run], prob) for run in runs]).assign(**columns)
        table.index, table.attrs = self.index, self._attrs
        return table

    def draws(self) -> xr.DataArray:
        """Chain x draw x the table's rows."""
        chains, draws = self.posterior.shape
        taken = ("chain", "draw", ESTIMATE)
        index = self.index.set_names([f"{name}_level" if name in taken else name for name in self.index.names])
        if isinstance(index, pd.MultiIndex):
            dim, coords = ESTIMATE, xr.Coordinates.from_pandas_multiindex(index, ESTIMATE)
        else:
            dim = index.name or ESTIMATE
            coords = xr.Coordinates({dim: index.to_numpy()})
        coords = coords.assign(chain=np.arange(chains), draw=np.arange(draws))
        values = self.values.T.reshape(chains, draws, -1)
        return xr.DataArray(values, coords, ("chain", "draw", dim), self.name, self._attrs)

    @property
    def _attrs(self) -> dict:
        return {NOTE: self.note} if self.note else {}


def populations(spec: Spec) -> list[Levels]:
    """The levels of each term that are a sample of groups, or else of times or areas."""
    return [levels for _, _, levels, _ in spec.looked_up() if levels.population]


def grouping_factors(spec: Spec) -> dict[str, int]:
    """Each factor of the `populations`, with the number of levels that were fitted."""
    return {levels.factor: len(levels.levels) for levels in populations(spec)}


def named(spec: Spec, ending: str = "s") -> str:
    """The `populations` in words, as in "groups (g)" or "groups and times (g, t)"."""
    nouns = dict.fromkeys(levels.noun + ending for levels in populations(spec))
    return f"{' and '.join(nouns)} ({listing(grouping_factors(spec), 4)})"


def whose(spec: Spec, groups: Groups) -> str:
    """The groups that an average speaks of, in a few words; empty if the model has none."""
    if not populations(spec):
        return ""
    return {
        "own": f"for the fitted {named(spec)}, not their population",
        "new": f"for new {named(spec)} drawn from the population",
        "typical": f"for the typical {named(spec, ending='')}, whose effects are 0",
        "average": f"averaged over the population of {named(spec)}",
    }[groups]


def groups_note(spec: Spec, groups: Groups, other_rows: bool) -> str:
    """The same as a sentence. `other_rows` may be in groups that were not fitted."""
    if not (words := whose(spec, groups)):
        return ""
    unfitted = " Any other level is drawn from the population." * (groups == "own" and other_rows)
    return f"This is {words}.{unfitted}" + " For the population's mean, use groups='average'." * (groups != "average")
