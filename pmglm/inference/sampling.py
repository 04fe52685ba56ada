"""Draws from the marginal posterior: whiten at each mode, run NUTS, diagnose, and retry if need be."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import listing
from pmglm.inference import nuts, settings, walls, weighing
from pmglm.inference.climb import triangular
from pmglm.inference.diagnosis import LEAST_ESS, MOST_R_HAT, Diagnosis, Run, by_variable, diagnose
from pmglm.inference.frames import Frame, find_bends
from pmglm.inference.levels import split_levels
from pmglm.inference.mode import Mode
from pmglm.inference.options import Options
from pmglm.inference.progress import Progress
from pmglm.inference.search import MOST_MODES, differing_labels, find_modes
from pmglm.inference.settings import Setting
from pmglm.inference.target import Target
from pmglm.numerics.cores import serial_blas
from pmglm.spec import Spec

_MOST_THINNING = 6
_LEAST_TO_WEIGH = 500  # draws a chain
_MOST_SHARE_ERROR = 0.02


def sample(spec: Spec, options: Options, ladder: list[Setting] | None = None, *, one_mode: bool = False) -> Run:
    """Draws from every mode that holds mass, each in its share; or from the heaviest, with a warning of the rest."""
    with serial_blas(), Progress(options.progressbar) as progress:
        target, seeds = Target(spec), np.random.default_rng(options.seed)
        modes = find_modes(target, options.cores)
        if len(modes) > 1:
            return _mixture(target, modes, options, ladder, progress, seeds, one_mode)
        chains = _Chains(target, modes[0], options.cores, seeds)
        draws, diagnosis = _first_sound(chains, options, ladder, progress)
        diagnosis = replace(diagnosis, remarks=(*diagnosis.remarks, *_split_remarks(target, modes[0])))
    return Run(by_variable(spec, draws.cells), draws.statistics, diagnosis)


@dataclass(frozen=True, eq=False)
class _Draws:
    """Each is chains x draws, and then any elements."""

    cells: Floats  # the specification's variables
    head: Floats  # of x
    points: Floats | None  # z, if the mode is to be weighed
    statistics: Mapping[str, np.ndarray]


def _first_sound(
    chains: "_Chains", options: Options, ladder: list[Setting] | None, progress: Progress
) -> tuple[_Draws, Diagnosis]:
    """The first run on the ladder of settings that is sound, or else the last."""
    target = chains.target
    if chains.frame.walls is not None:  # a mode by a wall says little of where the mass is
        for _ in range(2):
            head = chains.run(settings.PILOT, replace(options, draws=100), Progress(shown=False)).head
            chains.refit(head, ess=head.size / target.head / 4)
    ladder = ladder or settings.ladder(target, chains.density.on_threads(options.cores), chains.frame, options)
    thin = 1
    for attempt, rung in enumerate(ladder):
        progress.start(options.chains, attempt)
        setting = replace(rung, thin=max(rung.thin, thin))
        draws = chains.run(setting, options, progress)
        diagnosis = diagnose(target.spec, draws.cells, draws.statistics["diverging"], setting.method, (), options.cores)
        # Where most trajectories are already cut short, shorter steps would take long and do no better.
        hopeless = draws.statistics["reached_max_treedepth"].mean() > 0.5
        if rung is ladder[-1] or hopeless or is_good_enough(diagnosis, setting.least_share):
            break
        ess = float(np.nanmin(diagnosis.ess, initial=1e9))
        chains.refit(draws.head, ess)
        if setting.turn is None and not diagnosis.divergences:  # slow but sound: run for longer
            thin = min(_MOST_THINNING, setting.thin * math.ceil(0.3 * options.chains * options.draws / ess))
    return draws, diagnosis


def _mixture(
    target: Target,
    modes: Sequence[Mode],
    options: Options,
    ladder: list[Setting] | None,
    progress: Progress,
    seeds: np.random.Generator,
    one_mode: bool,
) -> Run:
    """Sample and weigh each mode inside its fences, and take each draw from a mode that is chosen by its weight."""
    sampled, longer = modes[:MOST_MODES], replace(options, draws=max(options.draws, _LEAST_TO_WEIGH))
    runs, masses, methods = [], [], []
    for mode in sampled:
        chains = _Chains(target, mode, options.cores, seeds, weighing.fences(target, mode, sampled))
        draws, diagnosis = _first_sound(chains, longer, ladder, progress)
        runs.append(draws)
        methods.append(diagnosis.method)
        masses.append(chains.mass(draws))
    shares, error = weighing.shares(masses)
    chosen = seeds.choice(len(runs), (options.chains, options.draws), p=shares)
    if one_mode:
        chosen[:] = shares.argmax()

    def mixed(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(arrays)[chosen, *np.indices(chosen.shape)]

    cells = mixed([run.cells for run in runs])
    statistics = {name: mixed([run.statistics[name] for run in runs]) for name in runs[0].statistics}
    labels, method = listing(differing_labels(target, modes)), methods[shares.argmax()]
    remarks = _split_remarks(target, sampled[int(shares.argmax())])
    if len(real := [f"{share:.0%}" for share in sorted(shares, reverse=True) if share >= 0.01]) > 1:
        method += f", in {len(real)} modes that differ most in {labels} and hold {', '.join(real)} of the mass"
    if one_mode and len(real) > 1:
        remarks.append(
            f"The posterior has several modes, which differ most in {labels}. The chains start in one that holds "
            f"{real[0]} of the mass, and may not weigh the rest rightly. latent='marginal' weighs them all."
        )
    elif len(modes) > MOST_MODES or not error < _MOST_SHARE_ERROR:
        remarks.append(
            f"The posterior has several modes, which differ most in {labels}, and the draws may not weigh them "
            "rightly. Try more draws, narrower priors or fewer terms."
        )
    diagnosis = diagnose(target.spec, cells, statistics["diverging"], method, remarks, options.cores)
    return Run(by_variable(target.spec, cells), statistics, diagnosis)


def _split_remarks(target: Target, mode: Mode) -> list[str]:
    if not (labels := list(dict.fromkeys(split.label for split in split_levels(target, mode)))):
        return []
    return [
        f"The posterior has a second mode in {listing(labels, most=4)}, which the draws may not weigh rightly: the "
        "model can fit either some of that group's rows or the rest. Look at those rows, or add a term that tells "
        "them apart."
    ]


class _Chains:
    """Runs of NUTS around one mode and inside any fences, in a frame that each run can improve."""

    def __init__(
        self, target: Target, mode: Mode, cores: int, seeds: np.random.Generator, fences: walls.Limits | None = None
    ) -> None:
        self.target, self.guides, self.cores, self.seeds, self.fences = target, mode.guides, cores, seeds, fences
        self.set_frame(mode.peak.point, mode.peak.root)

    def set_frame(self, centre: Floats, root: Floats) -> None:
        self.frame = Frame(centre, root, walls.near(self.target, centre, root, self.fences))
        self.density = self.target.density(self.guides, self.frame)
        bends = find_bends(self.density.on_threads(self.cores), self.frame, self.target.named)
        if bends is not None:
            self.frame = replace(self.frame, bends=bends)
            self.density = self.target.density(self.guides, self.frame)

    def refit(self, head: Floats, ess: float) -> None:
        """Move the frame to the draws' mean and covariance, as far as there were enough of them to say."""
        head = head.reshape(-1, self.target.head)
        trust, mean = ess / (ess + 2 * self.target.head), head.mean(axis=0)
        deviations = (head - mean) * math.sqrt(trust / len(head))
        root = triangular(np.hstack([deviations.T, self.frame.root * math.sqrt(1 - trust)]))
        self.set_frame(np.concatenate([mean, self.frame.centre[self.target.head :]]), root)

    def run(self, setting: Setting, options: Options, progress: Progress) -> _Draws:
        """One run of every chain."""
        cells, points, statistics = nuts.run_chains(
            self.density.on_threads(self.cores, callers=options.chains),
            self._start,
            progress,
            past_limit=walls.past_limit(self.target, self.guides, self.frame),
            with_points=self.fences is not None,
            draws=options.draws * setting.thin,
            chains=options.chains,
            cores=min(self.cores, options.chains),
            seed=int(self.seeds.integers(2**62)),
            **setting.arguments,
        )
        return _Draws(cells[:, :, : -self.target.head], cells[:, :, -self.target.head :], points, statistics)

    def mass(self, draws: _Draws) -> weighing.Mass:
        """The mass inside the fences, from a run in the present frame."""
        assert draws.points is not None
        mass = weighing.bridge(self.density, draws.points, self.seeds)
        return replace(mass, log=mass.log + np.linalg.slogdet(self.frame.root)[1])  # which the density leaves out

    def _start(self, seed: int) -> Floats:
        """A point spread wider than the posterior, so that R-hat can tell; nearer if that is out of bounds."""
        origin, spread = self.frame.origin, 1.5 * np.random.default_rng(seed).standard_normal(self.density.size)
        floor = self.density(origin)[0] - 10 * self.density.size - 20
        for _ in range(30):
            if self.density(origin + spread)[0] > floor:
                break
            spread /= 2
        return origin + spread


def is_good_enough(diagnosis: Diagnosis, least_share: float = 0.0) -> bool:
    """Whether safer settings have nothing to mend. A short run is not held to what only more draws can give."""
    total = diagnosis.chains * diagnosis.draws
    if diagnosis.divergences or diagnosis.draws < 50:
        return not diagnosis.divergences
    enough = max(min(LEAST_ESS, total / 8), least_share * total)
    return bool(
        diagnosis.ess.min() >= enough and diagnosis.judged_r_hat.max() < max(MOST_R_HAT, 1 + 10 / diagnosis.draws)
    )
