"""Summaries of each row of a tall table: from `Nodes` where a check shows that they serve, else from all the draws."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats, Ints
from pmglm.numerics.cores import in_parallel
from pmglm.posterior.nodes import Nodes, Whitened
from pmglm.posterior.scenario import Scenario

LEAST_ROWS = 20_000
_LEAST_DRAWS = 400
_MOST_COLUMNS = 100  # beyond which the draws' third moments cost as much as the draws
_LEAST_BLOCK, _BLOCK = 1000, 2**15  # rows that share a check
_CHUNK = 2**12  # rows whose arrays stay in a core's cache
_LOOSEST, _SPREAD = 8, 16  # rows of a block's sample

type Exact = Callable[[Scenario], Floats]
"""Summaries x rows, from all the draws."""

type Quick = Callable[[Nodes], tuple[Sequence[Floats] | Floats, Floats]]
"""The same from nodes, and how loose each row is for these summaries. Above 1, or with any NaN, it needs all draws."""


def is_tall(scenario: Scenario) -> bool:
    """Whether nodes are worth trying. They need predictors that are linear in the draws, for the rows' own groups."""
    return (
        len(scenario) >= LEAST_ROWS
        and scenario.posterior.size >= _LEAST_DRAWS
        and not any(
            rows.varying or rows.readings or (rows.lookups and scenario.groups == "average")
            for rows in scenario.predictors.values()
        )
    )


def by_row(scenario: Scenario, exact: Exact, quick: Quick) -> Floats:
    """Summaries x rows."""
    if not is_tall(scenario):
        return exact(scenario)
    found, left = None, np.ones(len(scenario), bool)
    blocks = list(_blocks(scenario))
    tried = in_parallel(lambda positions: _checked(scenario.take(positions), exact, quick), blocks)
    for positions, result in zip(blocks, tried, strict=True):
        if result is not None:
            values, served = result
            found = np.empty((len(values), len(scenario))) if found is None else found
            found[:, positions], left[positions] = values, ~served
    if found is None:
        return exact(scenario)
    rest = np.flatnonzero(left)
    for start in range(0, len(rest), _BLOCK):
        found[:, rest[start : start + _BLOCK]] = exact(scenario.take(rest[start : start + _BLOCK]))
    return found


def _blocks(scenario: Scenario) -> Iterator[slice | Ints]:
    """The positions of runs of rows that are all in the same groups, where there are enough of them."""
    lookups = [rows for predictor in scenario.predictors.values() for rows in predictor.lookups if not rows.typical]
    cells = np.zeros(len(scenario), np.intp)
    for rows in lookups:
        cells = pd.factorize(cells * (int(rows.codes.max()) + 1) + rows.codes)[0]
    order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
    for end, size in zip(sizes.cumsum()[sizes >= _LEAST_BLOCK], sizes[sizes >= _LEAST_BLOCK], strict=True):
        edges = np.linspace(end - size, end, 1 + -(-size // _BLOCK), dtype=int)
        for run in map(slice, edges[:-1], edges[1:]):
            yield order[run] if lookups else run


@dataclass(frozen=True, eq=False)
class _Block:
    """Rows that are in the same groups, so that each predictor is `offset + x @ draws` for the same draws."""

    scenario: Scenario

    @cached_property
    def terms(self) -> dict[str, tuple[Floats | None, Floats, Floats]]:
        """By part: the offset, x and the draws. A constant parameter's x has one row."""
        posterior = self.scenario.posterior
        return {
            part.name: (None, np.ones((1, 1)), posterior.coefficients(part))
            if part.formula is None
            else posterior.linear(part, self.scenario.predictors[part.formula])
            for part in posterior.spec.parts
        }

    @cached_property
    def whitened(self) -> Whitened:
        return Whitened(np.concatenate([draws for *_, draws in self.terms.values()]))

    def pays(self) -> bool:
        width = sum(len(draws) for *_, draws in self.terms.values())
        usable = all(np.isfinite(draws).all() for *_, draws in self.terms.values())
        return usable and 0 < width <= _MOST_COLUMNS and len(self.scenario) >= width**2

    def nodes(self, positions: slice | Ints) -> Nodes:
        spec, parts, start = self.scenario.posterior.spec, {}, 0
        for name, (offset, x, draws) in self.terms.items():
            own, start = slice(start, start + len(draws)), start + len(draws)
            columns = (x if spec.part(name).constant else x[positions]).T
            centre = self.whitened.mean[own] @ columns + (0.0 if offset is None else offset[positions])
            parts[name] = centre, self.whitened.root[own].T @ columns
        return Nodes.of(spec, self.whitened, parts, {k: column[positions] for k, column in self.scenario.data.items()})

    def sample(self, rows: Ints, looseness: Floats, summary: Floats) -> Ints:
        """Of these rows: the loosest, some of every looseness, and the most extreme in a summary and in each column."""
        ranked = rows[np.argsort(looseness[rows])]
        chosen = [*ranked[-_LOOSEST:], *ranked[:: 1 + len(rows) // _SPREAD]]
        chosen += [rows[summary[rows].argmin()], rows[summary[rows].argmax()]]
        columns = (column for _, x, _ in self.terms.values() if len(x) > 1 for column in x.T)
        return np.unique([*chosen, *(rows[abs(column[rows]).argmax()] for column in columns)])


@np.errstate(all="ignore")
def _checked(scenario: Scenario, exact: Exact, quick: Quick) -> tuple[Floats, Bools] | None:
    """A block's summaries from nodes, and the rows that they serve. None if they serve none.

    A sample of the rows is done on all the draws as well. If one fails, so does every row that is half as loose.
    """
    block, count = _Block(scenario), len(scenario)
    if not block.pays():
        return None
    pieces, looseness = [], np.empty(count)
    for start in range(0, count, _CHUNK):
        nodes = block.nodes(chunk := slice(start, start + _CHUNK))
        summaries, loose = quick(nodes)
        pieces.append(np.asarray(summaries, float))
        looseness[chunk] = np.maximum(loose, nodes.looseness())
    values = np.concatenate(pieces, axis=1)
    served = (looseness <= 1) & np.isfinite(values).all(axis=0)
    if not served.any():
        return None
    sample = block.sample(np.flatnonzero(served), looseness, values[0])
    failed = sample[~_agree(block.nodes(sample), exact(scenario.take(sample)), quick)]
    return values, served & (looseness < looseness[failed].min(initial=np.inf) / 2)


def _agree(nodes: Nodes, exact: Floats, quick: Quick) -> Bools:
    """The rows whose every summary is within the error that is allowed."""
    one, other = (np.asarray(quick(replace(nodes, lean=lean))[0], float) for lean in (-1, 1))
    rounding = 1e-13 * np.where(np.isfinite(exact), abs(exact), np.nan).max(axis=0)  # what is not finite never agrees
    return (abs(exact - (one + other) / 2) <= abs(one - other) / 2 + rounding).all(axis=0)
