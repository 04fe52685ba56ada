"""Draws from the marginal posterior: whiten at each mode, run NUTS, diagnose, and retry if need be."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import listing
from pmglm.inference.coordinates import constraints
from pmglm.inference.coordinates.target import Target
from pmglm.inference.coordinates.whitening import Whitening, find_bends
from pmglm.inference.density.shortcut import Inexact
from pmglm.inference.diagnosis.report import Diagnosis, Run, by_variable, diagnose
from pmglm.inference.modes import weighing
from pmglm.inference.modes.climb import triangular
from pmglm.inference.modes.mode import Mode
from pmglm.inference.modes.search import MOST_MODES, differing_labels
from pmglm.inference.modes.within_levels import split_levels
from pmglm.inference.sampling import nuts, settings
from pmglm.inference.sampling.options import Options
from pmglm.inference.sampling.retries import Trace, until_sound
from pmglm.inference.sampling.settings import Setting
from pmglm.inference.shortcuts import shortcuts
from pmglm.inference.shortcuts.condensing import searched
from pmglm.numerics.cores import serial_blas
from pmglm.progress import Progress
from pmglm.spec import Spec

_LEAST_TO_WEIGH = 500  # draws a chain
_MOST_SHARE_ERROR = 0.02


def sample_fused(spec: Spec, options: Options, ladder: list[Setting] | None = None) -> Run:
    """Draws from every mode that holds mass, each in its share."""
    with serial_blas():
        return sample_modes(*searched(spec, options.cores), options, ladder)


def sample_modes(target: Target, modes: Sequence[Mode], options: Options, ladder: list[Setting] | None = None) -> Run:
    """The same from these modes."""
    with Progress(options.progressbar) as progress:
        spec, seeds = target.spec, np.random.default_rng(options.seed)
        remarks = _split_remarks(target, modes[0])

        def around(route: Target, mode: Mode) -> Run:
            chains = _Chains(route, mode, options.cores, seeds)
            draws, diagnosis = _first_sound(chains, options, ladder, progress)
            method = ", ".join(filter(None, [diagnosis.method, chains.how]))
            diagnosis = replace(diagnosis, method=method, remarks=(*diagnosis.remarks, *remarks))
            return Run(by_variable(spec, draws.cells), draws.statistics, diagnosis)

        for route, mode in () if remarks or ladder else shortcuts(target, modes, options):
            with suppress(Inexact):
                return around(route, mode)
        if len(modes) > 1:
            return _mixture(target, modes, options, ladder, progress, seeds)
        return around(target.walled(modes[0].approximations, modes[0].peak.point), modes[0])


def _first_sound(
    chains: "_Chains", options: Options, ladder: list[Setting] | None, progress: Progress
) -> tuple[Trace, Diagnosis]:
    target = chains.target
    if chains.whitening.constraints is not None or target.walls:  # a mode at a limit says little of where the mass is
        for _ in range(2):
            pilot = chains.run(options.chains, Progress(shown=False), settings.PILOT, 100)
            chains.refit(pilot, ess=25 * options.chains)
    ladder = ladder or settings.ladder(target, chains.density.on_threads(options.cores), chains.whitening, options)
    # A mode that is to be weighed keeps its whitening, in which its points are stored.
    learn = chains.refit if chains.fences is None else lambda trace, ess: None
    return until_sound(target.spec, partial(chains.run, options.chains, progress), ladder, options, progress, learn)


def _mixture(
    target: Target,
    modes: Sequence[Mode],
    options: Options,
    ladder: list[Setting] | None,
    progress: Progress,
    seeds: np.random.Generator,
) -> Run:
    """Sample and weigh each mode inside its fences, and take each draw from a mode that is chosen by its weight."""
    sampled, longer = modes[:MOST_MODES], replace(options, draws=max(options.draws, _LEAST_TO_WEIGH))
    runs, masses, methods = [], [], []
    for mode in sampled:
        walled = target.walled(mode.approximations, mode.peak.point)
        chains = _Chains(walled, mode, options.cores, seeds, weighing.fences(target, mode, sampled))
        draws, diagnosis = _first_sound(chains, longer, ladder, progress)
        runs.append(draws)
        methods.append(diagnosis.method)
        masses.append(chains.mass(draws))
    shares, error = weighing.shares(masses)
    chosen = seeds.choice(len(runs), (options.chains, options.draws), p=shares)

    def mixed(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(arrays)[chosen, *np.indices(chosen.shape)]

    cells = mixed([run.cells for run in runs])
    statistics = {name: mixed([run.statistics[name] for run in runs]) for name in runs[0].statistics}
    labels, method = listing(differing_labels(target, modes)), methods[shares.argmax()]
    remarks = _split_remarks(target, sampled[int(shares.argmax())])
    if len(real := [f"{share:.0%}" for share in sorted(shares, reverse=True) if share >= 0.01]) > 1:
        method += f", in {len(real)} modes that differ most in {labels} and hold {', '.join(real)} of the mass"
    if len(modes) > MOST_MODES or not error < _MOST_SHARE_ERROR:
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
    """Runs of NUTS around one mode and inside any fences, in whitened coordinates that each run can improve."""

    def __init__(
        self,
        target: Target,
        mode: Mode,
        cores: int,
        seeds: np.random.Generator,
        fences: constraints.Limits | None = None,
    ) -> None:
        self.target, self.approximations, self.fences = target, mode.approximations, fences
        self.cores, self.seeds = cores, seeds
        self.how = ""  # what a shortcut has said of the last run
        self.set_whitening(mode.peak.point, mode.peak.root)

    def set_whitening(self, centre: Floats, root: Floats) -> None:
        self.whitening = Whitening(centre, root, constraints.near(self.target, centre, root, self.fences))
        self.density = self.target.density(self.approximations, self.whitening)
        bends = find_bends(self.density.on_threads(self.cores), self.whitening, self.target.named)
        if bends is not None:
            self.whitening = replace(self.whitening, bends=bends)
            self.density = self.target.density(self.approximations, self.whitening)

    def refit(self, trace: Trace, ess: float) -> None:
        """Move the whitening to the draws' mean and covariance, as far as there were enough of them to say."""
        head = trace.others["head"].reshape(-1, self.target.head)
        trust, mean = ess / (ess + 2 * self.target.head), head.mean(axis=0)
        deviations = (head - mean) * math.sqrt(trust / len(head))
        root = triangular(np.hstack([deviations.T, self.whitening.root * math.sqrt(1 - trust)]))
        self.set_whitening(np.concatenate([mean, self.whitening.centre[self.target.head :]]), root)

    def run(self, chains: int, progress: Progress, setting: Setting, draws: int) -> Trace:
        """One run of every chain."""
        cells, points, statistics = nuts.run_chains(
            self.density.on_threads(self.cores, callers=chains),
            self._start,
            progress,
            past_limit=constraints.past_limit(self.target, self.approximations, self.whitening),
            with_points=self.fences is not None,
            draws=draws * setting.thin,
            chains=chains,
            cores=min(self.cores, chains),
            seed=int(self.seeds.integers(2**62)),
            **setting.arguments,
        )
        others = {"head": cells[:, :, -self.target.head :]} | ({} if points is None else {"points": points})
        cells = cells[:, :, : -self.target.head]
        if shortcut := self.target.shortcut:
            cells, vectors = np.split(cells, [-shortcut.width], axis=2)
            cells, taken, self.how = shortcut.completed(cells, vectors, self.seeds, self.cores)
            statistics, others = ({name: values[taken] for name, values in of.items()} for of in (statistics, others))
        return Trace(cells, statistics, others)

    def mass(self, trace: Trace) -> weighing.Mass:
        """The mass inside the fences, from a run in the present coordinates."""
        mass = weighing.bridge(self.density, trace.others["points"], self.seeds)
        return replace(mass, log=mass.log + np.linalg.slogdet(self.whitening.root)[1])  # which the density leaves out

    def _start(self, seed: int) -> Floats:
        """A point spread wider than the posterior, so that R-hat can tell; nearer if that is out of bounds."""
        origin, spread = self.whitening.origin, 1.5 * np.random.default_rng(seed).standard_normal(self.density.size)
        floor = self.density(origin)[0] - 10 * self.density.size - 20
        for _ in range(30):
            if self.density(origin + spread)[0] > floor:
                break
            spread /= 2
        return origin + spread
