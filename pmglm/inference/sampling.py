"""Draws from the marginal posterior: whiten at the mode, run NUTS, diagnose, and retry if need be."""

import functools
import math

import numpy as np

from pmglm.arrays import Floats
from pmglm.errors import listing
from pmglm.inference import nuts, settings, walls
from pmglm.inference.climb import triangular
from pmglm.inference.diagnosis import LEAST_ESS, MOST_R_HAT, Diagnosis, Run, by_variable, diagnose
from pmglm.inference.mode import Mode, find_mode
from pmglm.inference.options import Options
from pmglm.inference.settings import Setting
from pmglm.inference.target import Frame, Target
from pmglm.numerics.cores import serial_blas
from pmglm.numerics.program import Density
from pmglm.spec import Spec

_REAL_MASS = 0.01


def sample(spec: Spec, options: Options, ladder: list[Setting] | None = None) -> Run:
    """The first run on the ladder of settings that is sound, or else the last."""
    with serial_blas():
        target = Target(spec)
        mode = find_mode(target, options.cores)
        frame = walls.framed(target, mode.peak.point, mode.peak.root)
        density = target.density(mode.guides, frame)
        with density.threads(options.cores):
            ladder = ladder or settings.ladder(target, density, frame, options)
        for attempt, setting in enumerate(ladder):
            seed = int(np.random.SeedSequence([options.seed, attempt]).generate_state(1)[0])
            with density.threads(options.cores, callers=options.chains):
                cells, statistics = nuts.run_chains(
                    density,
                    functools.partial(_start, density, frame),
                    draws=options.draws * setting.thin,
                    chains=options.chains,
                    cores=min(options.cores, options.chains),
                    seed=seed,
                    progress_bar=options.progressbar,
                    **setting.arguments,
                )
            cells, head = np.split(cells, [density.reported - target.head], axis=2)
            diagnosis = diagnose(
                spec, cells, statistics["diverging"], setting.name, _remarks(target, mode), options.cores
            )
            if setting is ladder[-1] or is_good_enough(diagnosis, setting.least_share):
                break
            frame = _refitted(
                target, frame, head.reshape(-1, target.head), float(np.nanmin(diagnosis.ess, initial=1e9))
            )
            density = target.density(mode.guides, frame)
            del cells, head
    return Run(by_variable(spec, cells), statistics, diagnosis)


def is_good_enough(diagnosis: Diagnosis, least_share: float = 0.0) -> bool:
    """Whether safer settings have nothing to mend. A short run is not held to what only more draws can give."""
    total = diagnosis.chains * diagnosis.draws
    if diagnosis.divergences or diagnosis.draws < 50:
        return not diagnosis.divergences
    enough = max(min(LEAST_ESS, total / 8), least_share * total)
    return bool(
        diagnosis.ess.min() >= enough and diagnosis.r_hat.max() < max(MOST_R_HAT, 1 + 10 / diagnosis.draws)
    )


def _start(density: Density, frame: Frame, seed: int) -> Floats:
    """A point spread wider than the posterior, so that R-hat can tell; nearer if that is out of bounds."""
    centre = np.concatenate([np.zeros(len(frame.root)), frame.centre[len(frame.root) :]])
    spread = 1.5 * np.random.default_rng(seed).standard_normal(density.size)
    floor = density(centre)[0] - 10 * density.size - 20
    for _ in range(30):
        if density(centre + spread)[0] > floor:
            break
        spread /= 2
    return centre + spread


def _refitted(target: Target, frame: Frame, head: Floats, ess: float) -> Frame:
    """The frame moved to the draws' mean and covariance, as far as there were enough of them to say."""
    trust, mean = ess / (ess + 2 * target.head), head.mean(axis=0)
    deviations = (head - mean) * math.sqrt(trust / len(head))
    root = triangular(np.hstack([deviations.T, frame.root * math.sqrt(1 - trust)]))
    return walls.framed(target, np.concatenate([mean, frame.centre[target.head :]]), root)


def _remarks(target: Target, mode: Mode) -> list[str]:
    if mode.rival is None or (odds := math.exp(mode.rival.log_mass - mode.peak.log_mass)) < _REAL_MASS:
        return []
    apart = abs(mode.rival.point - mode.peak.point) / np.linalg.norm(mode.peak.root, axis=1)
    labels = [target.slots[k].label for k in np.argsort(-apart)[:3] if apart[k] >= apart.max() / 2]
    return [
        f"The posterior has a second mode, with roughly {odds / (1 + odds):.0%} of the mass, that differs most in "
        f"{listing(labels)}. The chains may not weigh it rightly. Try narrower priors or fewer terms."
    ]
