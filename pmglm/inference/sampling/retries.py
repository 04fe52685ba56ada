"""The rule by which any sampler follows a poor run with a better one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmglm.inference.diagnosis.report import LEAST_ESS, MOST_R_HAT, Diagnosis, diagnose
from pmglm.inference.sampling.options import Options
from pmglm.inference.sampling.settings import Setting
from pmglm.progress import Progress
from pmglm.spec import Spec

_MOST_GROWTH = 6  # of the chains' length, at one time
_MOST_THINNING = 20


@dataclass(frozen=True, eq=False)
class Trace:
    """What one run kept. Each array is chains x draws, and then any elements."""

    cells: np.ndarray  # the specification's variables, in order
    statistics: Mapping[str, np.ndarray]
    others: Mapping[str, np.ndarray]  # whatever else the sampler keeps of a draw

    def followed_by(self, more: "Trace", every: int) -> "Trace":
        """One in every few of these draws, and then those of a further run."""

        def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.concatenate([first[:, every - 1 :: every], second], axis=1)

        pairs = (self.statistics, more.statistics), (self.others, more.others)
        statistics, others = ({name: joined(a[name], b[name]) for name in a} for a, b in pairs)
        return Trace(joined(self.cells, more.cells), statistics, others)


def until_sound(
    spec: Spec,
    run: Callable[[Setting, int], Trace],
    ladder: Sequence[Setting],
    options: Options,
    progress: Progress,
    learn: Callable[[Trace, float], None] = lambda trace, ess: None,
) -> tuple[Trace, Diagnosis]:
    """The first run that is sound, or else the last. `run` makes this many draws a chain under a setting.

    Divergences call for the ladder's next setting. A run that is only slow to mix is kept, and lengthened: each chain
    goes on, and is thinned to the draws that were asked for. Before either, the sampler may `learn` from the draws.
    """
    rungs, reason, ess_before = list(ladder), "", 0.0
    setting, trace, growth = rungs.pop(0), None, 1
    while True:
        progress.start(options.chains, reason)
        if trace is None:
            trace = run(setting, options.draws)
        else:
            trace = trace.followed_by(run(setting, options.draws - options.draws // growth), growth)
        diagnosis = diagnose(spec, trace.cells, trace.statistics["diverging"], setting.method, (), options.cores)
        # Where most trajectories are already cut short, another run would take long and do no better.
        hopeless = trace.statistics["reached_max_treedepth"].mean() > 0.5
        if len(ladder) == 1 or hopeless or is_good_enough(diagnosis, setting.least_share):
            return trace, diagnosis
        ess = float(np.nanmin(diagnosis.judged_ess, initial=1e9))
        wanted = min(2.5 * LEAST_ESS, options.chains * options.draws / 2)
        growth = min(max(math.ceil(wanted / max(ess, 1)), 2), _MOST_GROWTH, _MOST_THINNING // setting.thin)
        slow = not (diagnosis.divergences or setting.least_share)
        if (slow and (growth < 2 or ess < 1.3 * ess_before)) or not (slow or rungs):
            return trace, diagnosis  # more of the same has not helped, or nothing safer is left
        learn(trace, ess)
        if slow:
            setting, reason, ess_before = (
                replace(setting, thin=setting.thin * growth),
                f"for longer, as {diagnosis.slowest} mixes slowly",
                ess,
            )
        else:
            reason = "again with shorter steps, as some diverged" if diagnosis.divergences else "again with more care"
            setting, trace, ess_before = replace(rungs[0], thin=max(rungs.pop(0).thin, setting.thin)), None, 0.0


def is_good_enough(diagnosis: Diagnosis, least_share: float = 0.0) -> bool:
    """Whether safer settings have nothing to mend. A short run is not held to what only more draws can give."""
    total = diagnosis.chains * diagnosis.draws
    if diagnosis.divergences or diagnosis.draws < 50:
        return not diagnosis.divergences
    enough = max(min(LEAST_ESS, total / 8), least_share * total)
    return bool(
        diagnosis.judged_ess.min() >= enough
        and diagnosis.judged_r_hat.max() < max(MOST_R_HAT, 1 + 10 / diagnosis.draws)
    )
