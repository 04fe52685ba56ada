"""The specification of a model on a partitioned table, in two passes.

The first takes a sample, on which the model is built. The second checks and counts every row under that model, and
tallies whatever it learnt from, so that it can be learnt again from all rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pmglm.arrays import Floats, Ints
from pmglm.design import Design
from pmglm.design.building import build, planned
from pmglm.design.partitioned.passes import Partitions
from pmglm.design.partitioned.survey import Survey
from pmglm.design.partitioned.whole import GATHER, Totals, Whole, added, labels_of, refusal
from pmglm.design.plan import Plan
from pmglm.errors import PmglmError, listing
from pmglm.families.registry import unwrapped
from pmglm.formula.algebra import column_names
from pmglm.formula.distribution import Distribution, Tally
from pmglm.formula.limits import NESTING
from pmglm.formula.table import Table
from pmglm.numerics.thinning import MOST_CELLS
from pmglm.spec.slices import summed
from pmglm.spec.specification import Spec

MOST_COLUMNS = 1_000


def specify_partitioned(frame: Any, arguments: Mapping[str, Any], specify: Callable[[Design], Spec]) -> Spec:
    """For these arguments of `design.build`. `specify` completes a design."""
    drop, header = arguments["missing"] == "drop", Table(frame._meta)
    plan = planned(table=header, **arguments)[0]
    _refuse_terms(plan)
    names = {*plan.mentioned, *column_names(node for node, _ in plan.variables())}
    source = Partitions(frame, tuple(label for name, label in header.labels.items() if name in names))
    survey = source.summed(partial(Survey.of, plan=plan, drop=drop), "Sampling")
    if survey is None or not survey.rows:
        raise PmglmError(
            "No row is complete: leave out the columns that are mostly missing." if survey else "The data have no rows."
        )
    whole = Whole(survey.keys, survey.copies, survey.rows, survey.dropped, frame.npartitions, source=source)
    table = survey.frame.set_axis(labels_of(survey.keys, survey.frame.index))

    def specified(whole: Whole, distributions: Mapping[str, Distribution]) -> Spec:
        design = build(data=table, copies=whole.copies, distributions=distributions, **arguments)
        _refuse_size(design, survey.crowded)
        return specify(replace(design, whole=whole, missing_counts=survey.missing))

    spec = specified(whole, {})
    for _ in range(NESTING):  # one centre may rest on another, as in poly(scale(x), 2)
        own = {key: each for key, each in _distributions(spec).items() if len(each.distinct)}
        counted = summed(spec, partial(_Counted.of, edges={key: each.edges() for key, each in own.items()}), "Checking")
        whole = replace(whole, totals=counted.totals)
        if not own or whole.rows == len(table):
            break
        found = {key: tally.condensed(own[key]) for key, tally in counted.tallies.items()}
        whole = replace(whole, responses={key: found[key] for key in _of_family(spec) if key in found})
        before, spec = spec, specified(whole, found)
        if _counted_alike(before, spec):
            break
    return replace(spec, design=replace(spec.design, whole=whole))


@dataclass(frozen=True, eq=False)
class _Counted:
    totals: Totals
    tallies: Mapping[str, Tally]

    @classmethod
    def of(cls, rows: Spec, keys: Ints, edges: Mapping[str, Floats]) -> "_Counted":
        for *_, term, looked_up in rows.looked_up():
            if looked_up.new_levels:
                raise PmglmError(
                    f"{term.text} has levels that the sample of the table lacks: {listing(looked_up.new_levels, 3)}. "
                    f"Make its factor a column of the table, with at most {MOST_CELLS:,} levels. {GATHER}"
                )
        own = _distributions(rows) if edges else {}
        return cls(rows.totals, {key: own[key].tally(edges[key]) for key in edges})

    def __add__(self, other: "_Counted") -> "_Counted":
        return _Counted(self.totals + other.totals, added(self.tallies, other.tallies))


def _of_family(spec: Spec) -> Mapping[str, Distribution]:
    return unwrapped(spec.family).distributions(spec.as_written, spec.weights)


def _distributions(spec: Spec) -> dict[str, Distribution]:
    """On its own rows, each that its terms or its family learn from."""
    return {**spec.design.distributions(), **_of_family(spec)}


def _counted_alike(before: Spec, after: Spec) -> bool:
    """Whether a pass would find the same under both. A centre that has moved may move a curve's input, or a group."""
    tallied = zip(*(spec.design.distributions().values() for spec in (before, after)), strict=True)
    grouped = zip(*([rows.codes for *_, rows in spec.looked_up()] for spec in (before, after)), strict=True)
    return all(_same(*pair) for pair in tallied) and all(np.array_equal(*pair) for pair in grouped)


def _same(before: Distribution, after: Distribution) -> bool:
    return np.allclose(before.x, after.x, rtol=0, atol=1e-9 * np.ptp(before.x))


def _refuse_terms(plan: Plan) -> None:
    for name in plan.uncertain:
        raise refusal(f"A true {name} for each row, by mi() or me(),", f"Use {name} as it is, with missing='drop'.")
    for term in (term for side in plan.sides.values() for term in side.terms if term.needs_every_row):
        raise refusal(f"{term.syntax[0]}()", term.needs_every_row)


def _refuse_size(design: Design, crowded: frozenset[str]) -> None:
    if crowded:
        raise PmglmError(
            f"{listing(sorted(crowded))} has over {MOST_CELLS:,} levels, the limit on a partitioned table. Use coarser "
            f"groups, or sum the rows within them first. {GATHER}"
        )
    if (count := sum(len(layout.labels) for layout in design.schema.layouts.values())) > MOST_COLUMNS:
        raise PmglmError(
            f"The model has {count:,} columns, and the limit on a partitioned table is {MOST_COLUMNS:,}. Give a factor "
            f"with many levels a group term, as in (1 | g). {GATHER}"
        )
