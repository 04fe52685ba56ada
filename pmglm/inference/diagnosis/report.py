"""Whether a run can be trusted, in plain words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import listing
from pmglm.inference.diagnosis.mixing import mixing
from pmglm.spec import Spec

MOST_R_HAT = 1.01
LEAST_ESS = 400


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """A run is sound if every R-hat is under 1.01, every bulk and tail ESS is at least 400, no draw
    diverged, and nothing else is known to be amiss. `problems` says what is wrong and what to try."""

    labels: tuple[str, ...]  # all but those that are fixed
    ess_bulk: Floats
    ess_tail: Floats
    r_hat: Floats
    divergences: int
    chains: int
    draws: int
    method: str  # how the draws were made
    remarks: tuple[str, ...] = ()  # what the draws alone cannot show

    @property
    def ess(self) -> Floats:
        return np.minimum(self.ess_bulk, self.ess_tail)

    @property
    def judged_r_hat(self) -> Floats:
        """R-hat, less the excesses that chance alone gives: one parameter in a thousand may reach 1.02."""
        excused = np.argsort(-self.r_hat)[: len(self.r_hat) // 1000]
        judged = self.r_hat.copy()
        judged[excused[judged[excused] < 1.02]] = 1.0
        return judged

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
                f"The chains disagree about {worst} (R-hat up to {np.max(self.r_hat):.3f}; it should be under "
                f"{MOST_R_HAT}). Try more draws; if that does not help, the data may not pin these down: "
                "try narrower priors or a simpler model."
            )
        if (worst := self._worst(self.ess, LEAST_ESS)) is not None:
            found.append(
                f"There are too few effective draws of {worst} for reliable intervals ({np.min(self.ess):.0f} at "
                f"worst; aim for {LEAST_ESS}). Ask for more with draws=."
            )
        return (*found, *self.remarks)

    def _worst(self, values: Floats, least: float) -> str | None:
        order = np.argsort(np.nan_to_num(values, nan=-np.inf))
        failing = [self.labels[k] for k in order[: np.count_nonzero(~(values >= least))]]
        return listing(failing, most=4) if failing else None

    def __repr__(self) -> str:
        figures = (
            f"{self.chains} chain{'s' * (self.chains > 1)} of {self.draws:,} draws by {self.method}. Largest R-hat "
            f"{np.max(self.r_hat):.3f}, least ESS {np.min(self.ess):,.0f}, {self.divergences or 'no'} divergences."
        )
        return "\n".join([figures, *(f"Warning: {problem}" for problem in self.problems)])


def diagnose(
    spec: Spec, cells: Floats, diverging: np.ndarray, method: str, remarks: Sequence[str] = (), cores: int | None = None
) -> Diagnosis:
    """The diagnosis of chains x draws x cells, where the cells are the elements of `spec.variables` in order."""
    labels = spec.free_labels
    if spec.fixed:
        cells = cells[:, :, [label not in spec.fixed for label in spec.labels]]
    if spec.separated:
        remarks = [
            f"The data are separated: the likelihood keeps rising without limit along {listing(spec.separated)}, "
            "so the prior decides their size. Choose their priors with care, or merge or drop terms.",
            *remarks,
        ]
    bulk, tail, r_hat = mixing(cells, cores)
    for k in np.flatnonzero(np.isnan(r_hat)):
        if not cells[:, :, k].any():  # a term pins it at 0, as it may a reference level, so there is nothing to mix
            bulk[k], tail[k], r_hat[k] = cells[:, :, k].size, cells[:, :, k].size, 1.0
    return Diagnosis(
        labels, bulk, tail, r_hat, int(diverging.sum()), len(cells), cells.shape[1], method, tuple(remarks)
    )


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
