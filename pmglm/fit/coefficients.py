"""Questions about coefficients and group effects."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.fit.core import FitCore
from pmglm.plots import intervals
from pmglm.posterior import statements
from pmglm.posterior.scenario import require_choice
from pmglm.spec import Grouped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVELS_AT_ONCE = 500


class Coefficients(FitCore):
    def probability(self, statement: str) -> float:
        """The posterior probability of a statement about coefficients, such as `"g[b] > g[c]"`.

        It may hold any labels, numbers, `+ - * / **`, `exp`, `log`, `sqrt` and `abs`, the comparisons
        `< <= > >=`, and `and`, `or` and `not`. The result is the share of the draws for which it holds.
        """
        return statements.probability(statement, self._posterior.by_label)

    def plot_forest(
        self,
        labels: str | Sequence[str] | None = None,
        kind: Literal["coefficients", "ratios"] = "coefficients",
        *,
        prob: float = 0.95,
        ax: "Axes | None" = None,
        label: str | None = None,
    ) -> "Axes":
        """Coefficients, or the `"ratios"` of `ratios()`, with their intervals.

        `labels` are labels or whole terms; by default, every slope. Among more than 60 rows, those that are
        most clearly not 0 are named. Give several fits the same `ax`, and each a `label`, to compare them.
        """
        require_choice("kind", kind, ("coefficients", "ratios"))
        if kind == "coefficients":
            parts = [part for part in self._spec.parts if not part.constant]
            slopes = [part.labels[j] for part in parts for j in part.shown[part.absorbs is not None :]]
            chosen = slopes if labels is None else self._labels(labels, list(self._posterior.by_label))
            table = self._table(chosen, prob) if chosen else self.summary(prob)
            return intervals.plot_forest(table, "coefficient", prob, ax, label)
        table = self.ratios(prob)
        table = table if labels is None else table.loc[self._labels(labels, list(table.index))]
        return intervals.plot_forest(table, " or ".join(table["kind"].unique()), prob, ax, label)

    def _labels(self, names: str | Sequence[str], known: list[str]) -> list[str]:
        """The labels that these labels and terms stand for."""
        terms = {
            part.parameter.prefix + term.name: part.labels[term.start : term.stop]
            for part in self._spec.parts
            if not part.constant
            for term in self._spec.layout(part).terms
        }
        found, valid = [], set(known)
        for name in map(str, names if pd.api.types.is_list_like(names) else [names]):
            if not (labels := [name] if name in valid else [x for x in terms.get(name, ()) if x in valid]):
                raise PmglmError(
                    f"There is no label or term {name!r} to show.{did_you_mean(name, known)} "
                    f"The labels are {listing(known, 20)}."
                )
            found += labels
        if not found:
            raise PmglmError("labels is empty. Name some, or leave it out to show every slope.")
        return list(dict.fromkeys(found))

    def group_effects(self, group: str | None = None, prob: float = 0.95) -> pd.DataFrame:
        """A row for each effect and level: the columns of `summary`, and `n`, the level's observations.

        An effect is a level's departure from the common coefficient. `group` is a grouping factor, as in
        `"g"`, or one effect, as in `"1|g"` or `"x|g"`; by default, all of them.
        """
        spec, tables, names = self._spec, {}, []
        for part, block in ((p, b) for p in spec.parts for b in p.blocks if isinstance(b, Grouped)):
            term = spec.layout(part).groups[block.group]
            counts = np.bincount(part.predictor(spec.rows).groups[block.group].codes, spec.weights, block.levels)
            for variable, k in zip(block.variables, block.effects, strict=True):
                name = f"{part.parameter.prefix}{term.effects[k]}|{term.factor}"
                names += [term.factor, name]
                if group in (None, term.factor) or str(group).replace(" ", "") == name.replace(" ", ""):
                    runs = range(0, block.levels, _LEVELS_AT_ONCE)
                    pieces = [self._table(list(variable.labels[j : j + _LEVELS_AT_ONCE]), prob) for j in runs]
                    tables[name] = pd.concat(pieces).set_axis(term.levels).assign(n=counts.astype(int))
        if not tables:
            raise PmglmError(
                f"There is no group or effect {group!r}. Choose from {listing(dict.fromkeys(names), 20)}."
                if names
                else "The model has no group terms. Write one as in (1 | g)."
            )
        return pd.concat(tables, names=["effect", "level"])

    def plot_group_effects(
        self, group: str | None = None, *, prob: float = 0.95, ax: "Axes | None" = None
    ) -> "Axes | list[Axes]":
        """A caterpillar plot of `group_effects`: a panel for each effect, with the levels in order.

        Up to 60 levels are named; among more, the lowest and the highest are.
        """
        return intervals.plot_caterpillars(self.group_effects(group, prob), prob, ax)
