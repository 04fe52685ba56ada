"""Each row's expected response and predictive interval, and draws of any quantity on some rows."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from pmglm.arrays import Bools, Floats
from pmglm.design import MAIN, responses
from pmglm.errors import warn
from pmglm.families.at import At
from pmglm.families.base import CATEGORY, Family
from pmglm.families.support import Kind
from pmglm.numerics.cores import in_parallel
from pmglm.posterior import tall
from pmglm.posterior.draws import Posterior
from pmglm.posterior.nodes import Nodes
from pmglm.posterior.population import in_random_groups
from pmglm.posterior.predictions import predictive
from pmglm.posterior.scenario import Scenario, Slab, beyond_constraints, expected, warn_of_constraints
from pmglm.posterior.scoring.held_out import log_likelihood
from pmglm.summaries import NOTE, Results, tails
from pmglm.terms import ROW

SLABS = 64
"""Slabs whose predictive intervals are sought together, to spread the cost of Python over many rows."""

_MOST_DOUBT = 0.3  # as in `predictive.STAGES`, at which nodes are enough


def _mean_and_interval(draws: Floats, ends: tuple[float, float]) -> list[Floats]:
    """Each row's mean, and its quantiles as `np.quantile` has them, by selection. The draws are reordered."""
    size = draws.shape[1]
    found = [draws @ np.full(size, 1 / size)]
    if size == 1:
        return found * 3
    rank, share = divmod(ends[0] * (size - 1), 1)
    near, far = int(rank) + 1, size - 2 - int(rank)
    draws.partition(near, axis=1)
    found.append((1 - share) * draws[:, :near].max(axis=1) + share * draws[:, near])
    draws.partition(far, axis=1)
    return [*found, (1 - share) * draws[:, far + 1 :].min(axis=1) + share * draws[:, far]]


def _predict_rows(scenario: Scenario, ends: tuple[float, float]) -> Floats:
    """Statistics x categories x rows. Rows beyond a constraint are NaN."""
    family = scenario.posterior.spec.family
    searched = not family.categories and family.support.kind is not Kind.BINARY
    found = np.empty((3 if family.categories else 5, len(family.categories) or 1, len(scenario)))
    beyond, few, counts = np.empty(len(scenario), bool), [], []
    for positions in scenario.slices():
        slab = scenario.slab(positions)
        beyond[positions] = slab.rows_beyond()
        if searched:
            few.append(predictive.components(slab.member, min(predictive.STAGES)))
            counts.append(slab.at.shape[0])
        for k, mean in enumerate(slab.means()):
            found[:3, k, positions] = _mean_and_interval(mean, ends)
    if searched:
        found[3:, 0] = _predictive_interval(scenario, predictive.joined(few, counts), ends, ~beyond)
    elif not family.categories:
        found[3:, 0] = [1 - found[0, 0] < p for p in ends]
    found[..., beyond] = np.nan
    return found


def _predictive_interval(scenario: Scenario, few: At, ends: tuple[float, float], wanted: Bools) -> Floats:
    """Both ends for each row, from more and more of the draws for the rows that need them."""
    posterior = scenario.posterior
    (_, limit), *later = predictive.STAGES.items()
    found, settled = predictive.from_components(posterior, few, ends, limit, None)
    left = np.flatnonzero(wanted & ~settled)
    for count, limit in later:
        if len(left):
            rest = scenario.take(left)
            ats = [predictive.components(rest.slab(positions).member, count) for positions in rest.slices()]
            more = predictive.joined(ats, [at.shape[0] for at in ats])
            found[:, left], settled = predictive.from_components(posterior, more, ends, limit, found[:, left])
            left = left[~settled]
    rest = scenario.take(left)
    for positions in rest.slices():
        rows = left[positions]
        found[:, rows] = predictive.from_all_draws(posterior, rest.slab(positions).member, ends, found[:, rows])
    return found


def _from_draws(ends: tuple[float, float], scenario: Scenario) -> Floats:
    """The table's columns x rows."""

    @np.errstate(all="ignore")
    def run(positions: slice) -> Floats:
        return np.concatenate(_predict_rows(scenario.take(positions), ends))

    runs = list(scenario.slices(SLABS if len(scenario) > 4096 else SLABS // 4))
    return np.concatenate(list(in_parallel(run, runs)), axis=1)


def _from_nodes(posterior: Posterior, ends: tuple[float, float], nodes: Nodes) -> tuple[list[Floats], Floats]:
    """The same, and each row's looseness. The nodes around the centre are the predictive mixture's components."""
    family = posterior.spec.family
    intervals, looseness = nodes.intervals(partial(expected, family), ends)
    found = list(np.concatenate(intervals))
    if family.categories:
        return found, looseness
    if family.support.kind is Kind.BINARY:
        return [*found, *(1 - found[0] < p for p in ends)], looseness
    around = nodes.at.map(lambda array: array if array.shape[1] == 1 else array[:, 1:])
    lower, upper = map(nodes.probability, ends)
    interval, settled = predictive.from_components(posterior, around, (lower, upper), _MOST_DOUBT, None)
    return [*found, *(np.broadcast_to(end, nodes.rows) for end in interval)], np.where(settled, looseness, np.inf)


def _warn_of_assumptions(scenario: Scenario) -> None:
    for message in responses.assumptions(scenario.data, scenario.rows.response.columns):
        warn(message)


def predict(scenario: Scenario, prob: float) -> pd.DataFrame:
    """The table of `Fit.predict`."""
    ends, family, index = tails(prob), scenario.posterior.spec.family, scenario.rows.index
    names = ["mean", "lower", "upper", *([] if family.categories else ["y_lower", "y_upper"])]
    columns = pd.Index(names)
    if family.categories:
        columns = pd.MultiIndex.from_product([names, family.categories], names=[None, CATEGORY])
    _warn_of_assumptions(scenario)
    if not len(scenario):
        return Results(index=index, columns=columns, dtype=float)
    first, which = scenario.distinct()
    scenario = scenario if np.array_equal(first, np.arange(len(scenario))) else scenario.take(first)

    quick = partial(_from_nodes, scenario.posterior, ends)
    found = tall.by_row(scenario, partial(_from_draws, ends), quick).T[which]
    if family.constraints:
        warn_of_constraints(family, index[np.isnan(found[:, 0])], "Their predictions are NaN.")
    table = Results(found, index=index, columns=columns)
    table.attrs = {NOTE: family.note} if family.note else {}
    return table


def _simulated(slab: Slab, rng: np.random.Generator) -> Floats:
    """A new response. Where groups are averaged over, each comes from a group of its own."""
    family = slab.posterior.spec.family
    at = in_random_groups(slab.at, slab.spreads, lambda _: rng.standard_normal(slab.at.shape))
    beyond = beyond_constraints(family, at)
    if not beyond.any():
        return family.simulate(at, rng)
    found, inside = np.full(at.shape, np.nan), np.broadcast_to(~beyond, at.shape)
    found[inside] = family.simulate(at.select(inside), rng)
    return found


def _by_cell(family: Family, response: Floats) -> list[Floats]:
    return list(np.moveaxis(response, -1, 0)) if family.cells else [response]


def row_draws(scenario: Scenario, quantity: str) -> xr.DataArray:
    """Draws of "eta", "mean", "response", "log_likelihood" or a parameter, on every row."""
    posterior, family = scenario.posterior, scenario.posterior.spec.family
    main = [parameter.name for parameter in family.parameters if parameter.main]
    shared = [parameter.name for parameter in family.parameters if parameter.formula == MAIN]
    functions: dict[str, Callable[[Slab, int], Sequence[Floats]]] = {
        "eta": lambda slab, _: [slab.at[name].eta for name in shared],
        "mean": lambda slab, _: slab.means(),
        "response": lambda slab, start: _by_cell(family, _simulated(slab, posterior.rng("response", start))),
        "log_likelihood": lambda slab, _: [
            log_likelihood(posterior, slab.at, scenario.regrouped().take(slab.positions))
        ],
    }
    if quantity == "response":
        _warn_of_assumptions(scenario)
    function = functions.get(quantity, lambda slab, _: [slab.value(quantity)])
    by_eta = family.categories[1:] if shared != ["mu"] else ()
    categories = {"mean": family.categories, "eta": by_eta, "response": family.cells}.get(quantity, ())
    width, count = len(categories) or 1, len(scenario)
    found = posterior.room_for(width * count).reshape(width, count, posterior.size)
    # The predictors of a family whose constraints involve only constants, as cutpoints are, never cross them.
    constrained = quantity != "eta" and any(
        name in main for constraint in family.constraints for name, _ in constraint.weights
    )
    if quantity == "response" and family.support.discrete and not constrained:
        found = found.view(np.int64)
    beyond = np.zeros(count, bool)

    @np.errstate(all="ignore")
    def fill(positions: slice) -> None:
        slab = scenario.slab(positions)
        for array, values in zip(found, function(slab, positions.start), strict=True):
            array[positions] = values
            if constrained:
                if quantity != "response":
                    array[positions][slab.beyond()] = np.nan
                beyond[positions] = np.isnan(array[positions]).any(axis=1)

    deque(in_parallel(fill, list(scenario.slices())), maxlen=0)
    warn_of_constraints(family, scenario.rows.index[beyond], "Those draws are NaN.")
    array = labelled(posterior, quantity, found if categories else found[0], scenario.rows.index)
    if quantity == "response" and family.categories and not family.cells:
        return array.assign_attrs(categories=list(family.categories))
    return array.assign_coords({CATEGORY: list(categories)}) if categories else array


def labelled(posterior: Posterior, name: str, values: np.ndarray, index: pd.Index | None = None) -> xr.DataArray:
    """[Categories x] [rows x] draws, as chain x draw [x rows] [x categories]. Nothing is copied."""
    chains, draws = posterior.shape
    coords: dict[str, object] = {"chain": np.arange(chains), "draw": np.arange(draws)}
    if index is not None:
        coords[ROW] = index.to_flat_index().rename(None)
    dims = ("chain", "draw", ROW, CATEGORY)[: values.ndim + 1]
    return xr.DataArray(values.T.reshape(chains, draws, *values.T.shape[1:]), coords, dims, name)
