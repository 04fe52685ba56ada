"""Draws from the marginal posterior: whiten at the mode, run NUTS, diagnose, and retry if need be."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import listing
from pmglm.inference import nuts, settings, walls
from pmglm.inference.climb import triangular
from pmglm.inference.diagnosis import LEAST_ESS, MOST_R_HAT, Diagnosis, Run, by_variable, diagnose
from pmglm.inference.frames import Frame, find_bends
from pmglm.inference.guiding import Guides
from pmglm.inference.mode import Mode, find_mode
from pmglm.inference.options import Options
from pmglm.inference.progress import Progress
from pmglm.inference.settings import Setting
from pmglm.inference.target import Target
from pmglm.numerics.cores import serial_blas
from pmglm.spec import Spec

_REAL_MASS = 0.01
_MOST_THINNING = 6


def sample(spec: Spec, options: Options, ladder: list[Setting] | None = None) -> Run:
    """The first run on the ladder of settings that is sound, or else the last."""
    with serial_blas(), Progress(options.progressbar) as progress:
        target = Target(spec)
        mode = find_mode(target, options.cores)
        chains, remarks = _Chains(target, mode.guides, options), _remarks(target, mode)
        chains.set_frame(mode.peak.point, mode.peak.root)
        if chains.frame.walls is not None:  # a mode by a wall says little of where the mass is
            for _ in range(2):
                head = chains.run(settings.PILOT, replace(options, draws=100), Progress(shown=False))[1]
                chains.refit(head, ess=head.size / target.head / 4)
        with chains.density.threads(options.cores):
            ladder = ladder or settings.ladder(target, chains.density, chains.frame, options)
        thin = 1
        for attempt, rung in enumerate(ladder):
            progress.start(options.chains, attempt)
            setting = replace(rung, thin=max(rung.thin, thin))
            cells, head, statistics = chains.run(setting, options, progress)
            diagnosis = diagnose(spec, cells, statistics["diverging"], setting.method, remarks, options.cores)
            # Where most trajectories are already cut short, shorter steps would take long and do no better.
            hopeless = setting.depth > 1 and statistics["reached_max_treedepth"].mean() > 0.5
            if rung is ladder[-1] or hopeless or is_good_enough(diagnosis, setting.least_share):
                break
            ess = float(np.nanmin(diagnosis.ess, initial=1e9))
            chains.refit(head, ess)
            if setting.turn is None and not diagnosis.divergences:  # slow but sound: run for longer
                thin = min(_MOST_THINNING, setting.thin * math.ceil(0.3 * options.chains * options.draws / ess))
    return Run(by_variable(spec, cells), statistics, diagnosis)


class _Chains:
    """Runs of NUTS on one target, in a frame that each run can improve."""

    def __init__(self, target: Target, guides: Guides, options: Options) -> None:
        self.target, self.guides, self.cores = target, guides, options.cores
        self.seeds = np.random.default_rng(options.seed)

    def set_frame(self, centre: Floats, root: Floats) -> None:
        self.frame = Frame(centre, root, walls.near(self.target, centre, root))
        self.density = self.target.density(self.guides, self.frame)
        with self.density.threads(self.cores):
            bends = find_bends(self.density, self.frame, self.target.named)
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

    def run(
        self, setting: Setting, options: Options, progress: Progress
    ) -> tuple[Floats, Floats, Mapping[str, np.ndarray]]:
        """Draws of the specification's variables and of the head of x, and their statistics."""
        with self.density.threads(self.cores, callers=options.chains):
            cells, statistics = nuts.run_chains(
                self.density,
                self._start,
                progress,
                walled=bool(self.target.spec.family.walls),
                draws=options.draws * setting.thin,
                chains=options.chains,
                cores=min(self.cores, options.chains),
                seed=int(self.seeds.integers(2**62)),
                **setting.arguments,
            )
        return cells[:, :, : -self.target.head], cells[:, :, -self.target.head :], statistics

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


def _remarks(target: Target, mode: Mode) -> list[str]:
    if mode.rival is None or (odds := math.exp(mode.rival.log_mass - mode.peak.log_mass)) < _REAL_MASS:
        return []
    apart = abs(mode.rival.point - mode.peak.point) / np.linalg.norm(mode.peak.root, axis=1)
    labels = [target.slots[k].label for k in np.argsort(-apart)[:3] if apart[k] >= apart.max() / 2]
    return [
        f"The posterior has a second mode, with roughly {odds / (1 + odds):.0%} of the mass, that differs most in "
        f"{listing(labels)}. The chains may not weigh it rightly. Try narrower priors or fewer terms."
    ]
