"""How rows, groups or a group term's levels stand against each other, draw by draw."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pmglm.arrays import Bools, Floats
from pmglm.errors import PmglmError, listing
from pmglm.formula.factors import label
from pmglm.posterior.draws import BATCH, Posterior
from pmglm.summaries import Results, summarise, tails


@dataclass(frozen=True, eq=False)
class Entrants:
    """Things to compare, with joint draws that are the same each time that they are read."""

    index: pd.Index
    posterior: Posterior
    pieces: Callable[[], Iterator[Floats]]  # consecutive entrants x draws
    present: Bools  # False where there is no observation to speak of
    has_mean: bool = True

    def _named(self, pieces: Iterator[pd.DataFrame]) -> pd.DataFrame:
        table = Results(pd.concat(pieces).set_axis(self.index))
        table.loc[~self.present] = np.nan
        if not self.has_mean:
            table[["mean", "sd"]] = np.nan
        return table

    def summary(self, prob: float) -> pd.DataFrame:
        return self._named(summarise(draws, range(len(draws)), prob) for draws in self.pieces())

    def exceedance(self, bar: Floats | float, prob: float) -> pd.DataFrame:
        """Each entrant less the bar, which is a number or has a value for each draw."""

        def one(draws: Floats) -> pd.DataFrame:
            table = summarise(draws - bar, range(len(draws)), prob)
            return table.assign(p_above=(draws > bar).mean(axis=1), p_below=(draws < bar).mean(axis=1))

        return self._named(map(one, self.pieces()))

    def draws_of(self, name: Any) -> Floats:
        """The draws of the entrant with this label. A group term's levels are text, which a number also names."""
        keys = (name, label(name)) if isinstance(name, Hashable) else ()
        places = [k for key in keys for k in self.index.get_indexer_for([key]) if k >= 0]
        if len(set(places)) > 1:
            raise PmglmError(f"than={name!r} labels several rows. Fit a table with a unique index, or use by=.")
        if not places or not self.present[places[0]]:
            raise PmglmError(f"than={name!r} is not one of {listing(self.index[self.present])}.")
        place, pieces = places[0], self.pieces()
        while place >= len(draws := next(pieces)):
            place -= len(draws)
        return draws[place]

    def ranks(self, among: int, prob: float) -> pd.DataFrame:
        """Ranks within each draw, from 1 for the lowest. Ties are broken at random."""
        ends, places = tails(prob), np.flatnonzero(self.present)
        if among > len(places):
            raise PmglmError(f"among must be at most {len(places):,}, the number that are ranked, not {among:,}.")
        held, start = self.posterior.room_for(len(self.index), "or rank groups with by="), 0
        for draws in self.pieces():
            held[start : start + len(draws)], start = draws, start + len(draws)
        rng, ladder = self.posterior.rng("ties"), np.arange(1, len(places) + 1)
        for draw in held.T:
            shuffled = rng.permutation(places)
            draw[shuffled[np.argsort(draw[shuffled])]] = ladder

        def one(ranks: Floats) -> pd.DataFrame:
            lower, upper = np.quantile(ranks, ends, axis=1, method="inverted_cdf")
            lowest, highest = (ranks <= among).mean(axis=1), (ranks > len(places) - among).mean(axis=1)
            table = summarise(ranks, range(len(ranks)), prob)
            return table.assign(lower=lower, upper=upper, p_lowest=lowest, p_highest=highest)

        return replace(self, has_mean=True)._named(map(one, in_pieces(held)))


def in_pieces(draws: Floats) -> Iterator[Floats]:
    """An array of entrants x draws, a few entrants at a time, so that no summary copies the whole."""
    step = max(1, 4 * BATCH // draws.shape[1])
    return (draws[start : start + step] for start in range(0, len(draws), step))
