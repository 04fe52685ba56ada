"""Whether a run can be trusted, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from pmglm.arrays import Floats
from pmglm.errors import listing
from pmglm.inference.diagnosis.mixing import Mixing
from pmglm.spec import Spec

MOST_R_HAT = 1.01
LEAST_ESS = 400
_TOO_STEADY = 0.001  # a lower tail probability
_REPEATED = 1.2  # rows for each group. With fewer, equal responses may be chance ties.


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Whether a fit's draws can be trusted. `Fit.diagnosis` gives it.

    A run is sound if every R-hat is under 1.01, every bulk and tail ESS is at least 400, no draw diverged, and nothing
    else is known to be amiss.

    Attributes
    ----------
    problems
        Sentences that say what is wrong and what to try. There are none if the run is sound.
    method
        How the draws were made.
    labels
        The labels of all the parameters that are not fixed.
    r_hat
        The R-hat of each of those.
    ess_bulk
        The effective sample size of each, for the centre of its posterior.
    ess_tail
        The effective sample size of each, for its tails.
    divergences
        How many draws diverged.
    chains
        The number of chains.
    draws
        The number of draws in each.

    Examples
    --------
    >>> fit.diagnosis.problems
    >>> dict(zip(fit.diagnosis.labels, fit.diagnosis.r_hat.round(3).tolist()))
    """

    labels: tuple[str, ...]  # all but those that are fixed
    mixing: Mixing
    divergences: int
    chains: int
    draws: int
    method: str  # how the draws were made
    remarks: tuple[str, ...] = ()  # what the draws alone cannot show

    @property
    def ess_bulk(self) -> Floats:
        return self.mixing.of()[0]

    @property
    def ess_tail(self) -> Floats:
        return self.mixing.of()[1]

    @property
    def r_hat(self) -> Floats:
        return self.mixing.of()[2]

    @property
    def ess(self) -> Floats:
        return np.minimum(self.ess_bulk, self.ess_tail)

    @property
    def judged_ess(self) -> Floats:
        """The lesser ESS of each element in `mixing.judged`."""
        return self.mixing.of(self.mixing.judged)[:2].min(axis=0)

    @property
    def judged_r_hat(self) -> Floats:
        """Their R-hat, less the excesses that chance alone gives: one parameter in a thousand may reach 1.02."""
        r_hat = self.mixing.of(self.mixing.judged)[2]
        excused = np.argsort(-r_hat)[: len(self.labels) // 1000]
        r_hat[excused[r_hat[excused] < 1.02]] = 1.0
        return r_hat

    @property
    def slowest(self) -> str:
        """The label with the least ESS."""
        return self.labels[self.mixing.judged[np.argmin(np.nan_to_num(self.judged_ess))]]

    @property
    def _largest_r_hat(self) -> float:
        return float(np.max(self.mixing.of(self.mixing.judged)[2]))

    @property
    def problems(self) -> tuple[str, ...]:
        found = []
        if self.divergences:
            found.append(
                f"{self.divergences:,} of {self.chains * self.draws:,} draws diverged, so part of the posterior may "
                "have been missed. Try target_accept=0.999, narrower priors, or a simpler model."
            )
        if self.draws < 4:
            return (*found, "There are too few draws to judge the chains. Ask for more with draws=.", *self.remarks)
        if (worst := self._worst(-self.judged_r_hat, -MOST_R_HAT)) is not None:
            found.append(
                f"The chains disagree about {worst} (R-hat up to {self._largest_r_hat:.3f}; it should be under "
                f"{MOST_R_HAT}). Try more draws; if that does not help, the data may not pin these down: "
                "try narrower priors or a simpler model."
            )
        if (worst := self._worst(self.judged_ess, LEAST_ESS)) is not None:
            found.append(
                f"There are too few effective draws of {worst} for reliable intervals ({np.min(self.judged_ess):.0f} "
                f"at worst; aim for {LEAST_ESS}). Ask for more with draws=."
            )
        return (*found, *self.remarks)

    def _worst(self, values: Floats, least: float) -> str | None:
        order = np.argsort(np.nan_to_num(values, nan=-np.inf))
        failing = [self.labels[k] for k in self.mixing.judged[order[: np.count_nonzero(~(values >= least))]]]
        return listing(failing, most=4) if failing else None

    def __repr__(self) -> str:
        figures = (
            f"{self.chains} chain{'s' * (self.chains > 1)} of {self.draws:,} draws by {self.method}. Largest R-hat "
            f"{self._largest_r_hat:.3f}, least ESS {np.min(self.judged_ess):,.0f}, "
            f"{self.divergences or 'no'} divergences."
        )
        return "\n".join([figures, *(f"Warning: {problem}" for problem in self.problems)])


def diagnose(
    spec: Spec, cells: Floats, diverging: np.ndarray, method: str, remarks: Sequence[str] = (), cores: int | None = None
) -> Diagnosis:
    """The diagnosis of chains x draws x cells, where the cells are the elements of `spec.variables` in order."""
    labels = spec.free_labels
    if spec.separated:
        remarks = [
            f"The data are separated: the likelihood keeps rising without limit along {listing(spec.separated)}, "
            "so the prior decides their size. Choose their priors with care, or merge or drop terms.",
            *remarks,
        ]
    values = by_variable(spec, cells)
    constants = {part.name: values[part.variable.name] for part in spec.parts if part.constant and part.free}
    remarks = [
        *_constant_within_groups(spec),
        *_overstated_errors(spec),
        *spec.family.remarks(spec.data, constants),
        *remarks,
    ]
    variables = free_draws(spec, values)
    mixing = Mixing.screened(variables, [variable.summarised for variable in spec.variables], cores)
    return Diagnosis(labels, mixing, int(diverging.sum()), len(cells), cells.shape[1], method, tuple(remarks))


def _overstated_errors(spec: Spec) -> Iterator[str]:
    """Errors alone would make the readings' weighted sum of squares chi-squared. True values only add to it."""
    for k, each in enumerate(spec.uncertain):
        errors = spec.readings.errors[:, k]
        if (noisy := (errors > 0) & np.isfinite(errors)).any():
            x = each.mean.predictor(spec.rows).x[noisy] / errors[noisy, None]
            y = spec.readings.values[noisy, k] / errors[noisy]
            slopes, _, rank, _ = np.linalg.lstsq(x, y)
            if (df := len(y) - rank) and special.chdtr(df, squares := np.sum((y - x @ slopes) ** 2)) < _TOO_STEADY:
                yield (
                    f"Given its predictors, {each.name} has only {np.sqrt(squares / df):.2g} times the sd "
                    "that its errors alone would give it, so its slope cannot be trusted. Check that the "
                    "error in me() is an sd, and not a variance, in the column's own units."
                )


def _constant_within_groups(spec: Spec) -> Iterator[str]:
    """A group's response that is copied to each of its rows is fitted exactly, and more draws cannot help."""
    if not (dispersion := spec.family.dispersion) or dispersion.parameter in spec.fixed:
        return
    kept = spec.weights > 0
    for part, block, levels, rows in spec.looked_up():
        if part is spec.parts[0] and (rows.x[:, block.effects[0]] == 1).all():
            codes, y, of_level = rows.codes[kept], spec.data["y"][kept], np.zeros(block.levels)
            of_level[codes] = y
            if np.array_equal(of_level[codes], y) and len(y) >= _REPEATED * len(np.unique(codes)) > 0:
                yield (
                    f"The response never varies within a level of {levels.factor}, so the rows cannot "
                    f"measure {dispersion.parameter}. Keep one row of each level, and drop that term."
                )


def free_draws(spec: Spec, values: Mapping[str, Floats]) -> list[Floats]:
    """For each variable, chains x draws x the elements that are not fixed."""
    found = []
    for variable in spec.variables:
        free = [label not in spec.fixed for label in variable.labels] if spec.fixed else [True]
        found.append(np.atleast_3d(values[variable.name])[:, :, slice(None) if all(free) else free])
    return found


@dataclass(frozen=True, eq=False)
class Run:
    """What a sampler returns."""

    values: Mapping[str, Floats]  # by variable: chains x draws, and x elements for a vector
    statistics: Mapping[str, np.ndarray]  # chains x draws, under PyMC's names
    diagnosis: Diagnosis
    latents: Mapping[str, np.ndarray] = field(default_factory=dict)  # chains x draws x units, on the explicit route


def by_variable(spec: Spec, cells: Floats) -> dict[str, Floats]:
    """Views of the cells, a variable at a time."""
    ends = np.cumsum([len(variable.labels) for variable in spec.variables])
    pieces = zip(spec.variables, np.split(cells, ends[:-1], axis=-1), strict=True)
    return {variable.name: piece if variable.dim else piece[..., 0] for variable, piece in pieces}
