"""The table that `check` gives: the tests of terms and the checks against replicates, failures first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from pmglm.errors import PmglmError, listing
from pmglm.posterior.checks import verdicts
from pmglm.posterior.checks.discrepancies import Statistic
from pmglm.posterior.checks.inflation import Inflated, allowing_for_zeros
from pmglm.posterior.checks.observations import Observations, few_draws
from pmglm.posterior.checks.search import Finding, search
from pmglm.posterior.checks.suspects import KINDS, Inquiry
from pmglm.posterior.draws import Posterior
from pmglm.posterior.labels import row_labels, row_values
from pmglm.summaries import NOTE, Results, tails, without_mathematics

FALSE_ALARMS = 0.1
"""The most often that a right model may fail any row."""

_FOR_TERMS = 0.03  # the part of that which the tests of terms share

EVERY_LEVEL = "(all)"
_MOST_NUMBERS = 12  # of `by`, beyond which its levels are its quartiles
_MOST_LEVELS = 1000
_LONGEST = 40  # rows printed, beyond which the levels that pass are counted instead


@dataclass(frozen=True, eq=False)
class Row:
    level: Any
    label: str
    cells: dict[str, Any]
    source: Finding | Statistic

    @property
    def fails(self) -> bool:
        return self.cells["verdict"] != "ok" and not np.isnan(self.cells["p"])


@dataclass(frozen=True, eq=False)
class Checked:
    rows: Sequence[Row]
    by: Any  # the name of the levels, if there are any
    untested: Sequence[str]

    def table(self) -> pd.DataFrame:
        names = pd.Index([row.label for row in self.rows], name="statistic")
        if self.by is not None:
            names = pd.MultiIndex.from_arrays([pd.Index([row.level for row in self.rows], name=self.by), names])
        table = Checks([row.cells for row in self.rows], index=names)
        table.attrs["not tested"] = list(self.untested)
        return table


def check(posterior: Posterior, statistic: Any, by: Any, order: Any, prob: float, draws: int | None) -> Checked:
    """For the arguments of `Fit.check`."""
    spec, ends, functions = posterior.spec, tails(prob), verdicts.functions(statistic)
    levels = None if by is None else row_labels(spec, by, "by", _MOST_NUMBERS)
    groups = None if by is None else _groups(posterior, by)
    times = None if order is None else _times(posterior, order)
    observations = Observations.of(posterior, draws)
    if observations.posterior.size < 20:
        raise PmglmError("A check needs at least 20 draws. Ask for more with draws=.")
    if functions and levels is not None and (count := levels.nunique()) > _MOST_LEVELS:
        raise PmglmError(f"by has {count:,} levels, but at most {_MOST_LEVELS:,} can be checked.")

    kinds = ["serial correlation"] * (order is not None) if functions else list(KINDS)
    scored = replace(observations, posterior=few_draws(posterior, draws, 2 * len(observations), least=100))
    if not functions:
        scored = allowing_for_zeros(scored)
    findings, untested = (
        search(Inquiry(scored.at_typical_noise(), groups, times), kinds, _FOR_TERMS) if kinds else ([], [])
    )
    if not functions and spec.tensors:
        untested.append(f"terms in a tensor ({listing(spec.tensors)})")
    if not functions and spec.uncertain:
        untested.append(f"terms in an uncertain predictor ({listing(spec.readings.names)})")
    each = levels
    if levels is not None and (count := levels.nunique()) > _MOST_LEVELS:
        each = None
        untested.append(f"each of the {count:,} levels by itself")
    terms = [_row(finding, ends) for finding in findings]
    share = FALSE_ALARMS - _FOR_TERMS if terms else FALSE_ALARMS

    def judged(by: pd.Series | None, share: float) -> list[Row]:
        found = verdicts.judged(observations, functions, by, ends, share)
        return [Row(EVERY_LEVEL if by is None else level, item.name, cells, item) for level, item, cells in found]

    if functions:
        rows = [*terms, *judged(each, share)]
    else:  # with levels too, since a fault of the whole may be too faint in any one of them
        share /= 1 if each is None else 2
        rows = _causes_first([*terms, *judged(None, share)], isinstance(scored, Inflated))
        rows += [] if each is None else judged(each, share)
    return Checked(rows, None if levels is None else levels.name, untested)


def _groups(posterior: Posterior, by: Any) -> pd.Series:
    """Each value is a group, unless they are measurements: many numbers, not all whole."""
    values = row_values(posterior.spec, by, "by")
    if values.dtype.kind == "f" and (values % 1 != 0).any() and values.nunique() > _MOST_NUMBERS:
        return values
    return row_labels(posterior.spec, by, "by")


def _times(posterior: Posterior, order: Any) -> pd.Series:
    """Numbers, dates or ordered categories. Text would be sorted as text, which is seldom its order in time."""
    values, columns = row_values(posterior.spec, order, "order"), posterior.spec.design.schema.columns
    held = pd.api.types.infer_dtype(values)
    if isinstance(order, str) and order in columns and held == "categorical":
        held = "string" if columns[order].order == "text" else held
    if held in ("string", "bytes", "mixed", "mixed-integer"):
        raise PmglmError(
            f"order needs numbers, dates or ordered categories, but {values.name!r} holds text. Convert it, "
            "as with pd.to_datetime or pd.Categorical(values, categories=[...], ordered=True)."
        )
    if values.nunique() < 2:
        raise PmglmError(f"order needs a column that varies, but {values.name!r} has one value.")
    return values


def _row(finding: Finding, ends: tuple[float, float]) -> Row:
    lower, middle, upper = finding.quantiles([ends[0], 0.5, ends[1]])
    suspect, fails = finding.suspect, finding.fails
    cells = {"observed": finding.evidence.guarded, "replicated": middle, "lower": lower, "upper": upper, "p": finding.p}
    verdict = f"{suspect.fault}: try {suspect.remedy}" if fails else "ok"
    return Row(EVERY_LEVEL, suspect.label if fails else finding.kind, cells | {"verdict": verdict}, finding)


def _causes_first(rows: Sequence[Row], zeros_suffice: bool) -> list[Row]:
    """Failures in the order given: terms, zeros, then the shape. But over-dispersion adds zeros too, so where it
    comes with a long tail it goes before them, unless zero inflation is known to account for both."""
    failing = [row for row in rows if row.fails]
    if not zeros_suffice and {"tails", "maximum"} & {row.label for row in failing}:
        failing.sort(key=lambda row: (isinstance(row.source, Statistic), row.label != "dispersion"))
    return failing + [row for row in rows if not row.fails]


class Checks(Results):
    """It prints what was not tested and, of many levels, only the rows that fail."""

    @property
    def _constructor(self) -> type[pd.DataFrame]:
        return Checks

    def _printed(self) -> tuple[Results, list[str]]:
        shown, notes = Results(self), []
        if len(self) > _LONGEST and self.index.nlevels == 2 and "verdict" in self:
            whole = self.index.get_level_values(0).isin([EVERY_LEVEL])
            if whole.any():
                shown = shown[whole | (self["verdict"] != "ok").to_numpy()]
                notes.append(f"Not printed: {len(self) - len(shown):,} rows for single levels, all ok.")
        notes += [self.attrs[NOTE]] if NOTE in self.attrs else []
        if untested := self.attrs.get("not tested"):
            notes.append(f"Not tested: {'; '.join(untested)}.")
        return shown, notes

    def __repr__(self) -> str:
        shown, notes = self._printed()
        with pd.option_context("display.precision", 3, "display.expand_frame_repr", False):
            return "\n".join([repr(shown), *notes])

    def _repr_html_(self) -> str | None:
        shown, notes = self._printed()
        html = shown._repr_html_()
        return html and html + "".join(f"<p>{without_mathematics(escape(note))}</p>" for note in notes)
