"""The explicit route's latent variables: one exact draw of each under every draw of the parameters.

The explicit graph's posterior is p(parameters | y) p(latents | parameters, y). NUTS samples the first factor,
with the latents collapsed, and this samples the second. Together they are a blocked sampler of that graph, which
mixes as well as its first block does.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from pmglm.families.latents import Indicator
from pmglm.inference.diagnosis.report import Run
from pmglm.inference.sampling.options import Options
from pmglm.posterior.draws import Batch, Posterior
from pmglm.spec import Spec

_PYMC_COPIES = 4  # PyMC also keeps the tuning draws, and each value's free coordinate


def require_room(spec: Spec, options: Options) -> None:
    """Refuse, before any sampling, draws of the latent variables that the memory cannot hold."""
    draws = options.chains * options.draws
    copies = draws * (_PYMC_COPIES if options.sampler == "pymc" else 1)
    spec.latent_units.require_room(copies, f"{draws:,} draws", "fewer draws or chains, or ")


def completed(spec: Spec, run: Run, seed: int) -> Run:
    """A run on the marginal posterior, with every unit's latent variables added."""
    posterior, units = Posterior(spec, run.values, seed), spec.latent_units
    y = units.outcomes(spec.data["y"])[:, None]
    found = {
        latent.name: np.empty((units.size, posterior.size), np.int64 if isinstance(latent, Indicator) else float)
        for latent in units.latents
    }

    def fill(batch: Batch) -> None:
        at = batch.at.given(y=y[batch.positions])
        for latent in units.latents:  # each given those before it
            found[latent.name][batch.positions] = values = latent.draw(at, batch.rng)
            at = at.given(**{latent.name: values})

    deque(posterior.map(fill, None if units.one_a_row else spec.rows.take(units.rows), "explicit"), maxlen=0)
    method = f"{run.diagnosis.method}, with {' and '.join(found)} drawn exactly given the parameters"
    latents = {name: values.T.reshape(*posterior.shape, units.size) for name, values in found.items()}
    return replace(run, latents=latents, diagnosis=replace(run.diagnosis, method=method))
