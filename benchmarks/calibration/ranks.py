"""The experiments, their ranks, and the test of uniformity."""

import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy import stats

import pmglm
from benchmarks.calibration.worlds import UNIT_WORLDS, WORLDS
from pmglm.inference.sampling import settings
from pmglm.inference.sampling.fused import sample_fused
from pmglm.inference.sampling.options import Options

KEPT = 49  # draws, evenly spaced, among which the truth is ranked
DRAWS, CHAINS = 250, 2


@dataclass(frozen=True)
class Experiment:
    world: str
    replicates: int = 300
    latent: str = "marginal"
    setting: settings.Setting | None = None  # forced, where `fit` would choose
    partitions: int = 0  # if any, the table is a Dask DataFrame
    spoil: Callable[[dict], dict] = field(default=dict)  # plants an error in the model's arguments

    def fit(self, arguments, seed):
        if self.partitions:
            arguments = arguments | {"data": dd.from_pandas(arguments["data"], self.partitions)}
        model = pmglm.Model(**self.spoil(arguments), latent=self.latent)
        if self.setting is None:
            return model.fit(DRAWS, CHAINS, cores=1, random_seed=seed, progressbar=False)
        options = Options(DRAWS, CHAINS, seed=seed)
        return pmglm.Fit(model._spec, sample_fused(model._spec, options, [self.setting]), options)


def _with_prior(name, prior):
    return lambda arguments: arguments | {"priors": arguments["priors"] | {name: prior}}


_FORCED = {
    settings.ONE_STEP: "probit, 2,000 rows",
    settings.CURVED: "negative_binomial",
    settings.PLAIN: "negative_binomial",
    settings.CAREFUL: "negative_binomial",
    settings.SAFEST: "negative_binomial",
}
EXPERIMENTS = {
    **{name: Experiment(name) for name in WORLDS},
    "a summary of partitions": Experiment("a summary of partitions", partitions=3),
    **{f"only {setting.method}": Experiment(name, setting=setting) for setting, name in _FORCED.items()},
    "explicit u": Experiment("probit", latent="explicit"),
    "explicit e": Experiment("negative_binomial", latent="explicit"),
    "explicit z": Experiment("zero_inflated_poisson", latent="explicit"),
    **{f"explicit {name}": Experiment(name, latent="explicit") for name in UNIT_WORLDS},
}
PLANTED = {
    # Leaving out the Jacobian of log m is the same as lowering the shape of its gamma prior by 1.
    "no Jacobian for m": Experiment("negative_binomial", spoil=_with_prior("m", pmglm.Prior("Gamma", alpha=2, beta=1))),
    "logit for probit": Experiment("probit, 2,000 rows", spoil=lambda arguments: arguments | {"link": "logit"}),
}


def ranks(name, experiment, replicates=None):
    """A column of ranks, 0 to KEPT, for each parameter, and for each latent variable on the first row or trial."""
    rng, found, done = np.random.default_rng(zlib.crc32(name.encode())), defaultdict(list), 0
    while done < (replicates or experiment.replicates):
        arguments, truth = (WORLDS | UNIT_WORLDS)[experiment.world](rng)
        if not _usable(arguments):
            continue
        with warnings.catch_warnings(action="ignore", category=pmglm.PmglmWarning):  # short runs; none is left out
            fit = experiment.fit(arguments, int(rng.integers(2**31)))
        for label, value in truth.items():
            draws = _first_draws(fit, label, experiment)
            first = np.ravel(value)[0]
            found[label].append(np.sum(draws < first) + rng.integers(np.sum(draws == first) + 1))
        done += 1
    return pd.DataFrame(found)


def _first_draws(fit, label, experiment):
    """An explicit latent variable's draws are read as they were sampled."""
    if experiment.latent == "explicit" and label in ("u", "e", "z"):
        draws = fit.idata.posterior[label].to_numpy()[..., 0].ravel()
        return draws[np.arange(KEPT) * len(draws) // KEPT]
    label = f"`{label}`" if experiment.partitions else label  # the parameter itself, and not its value on each row
    return fit.draws(label, draws=KEPT).to_numpy().reshape(KEPT, -1)[:, 0]


def _usable(arguments):
    """Selection on the data alone leaves the posterior, and so the ranks, as they are."""
    y = arguments["data"].y
    if arguments["family"] == "beta":
        return y.between(0, 1, inclusive="neither").all()
    return y.nunique() >= {"ordinal": 4, "categorical": 3}.get(arguments["family"], 2)


def p_values(table):
    """Neyman's smooth test of uniformity, of order 4: it looks for bias, wrong spread, skew and wrong tails."""
    grid = np.linspace(-1, 1, KEPT + 1)
    basis = np.linalg.qr(np.vander(grid, 5, increasing=True))[0][:, 1:] * np.sqrt(len(grid))
    return table.apply(lambda column: stats.chi2.sf(np.sum(basis[column].sum(axis=0) ** 2) / len(column), 4))


def run(name, replicates=None):
    """The p-values of the experiment of this name."""
    return p_values(ranks(name, (EXPERIMENTS | PLANTED)[name], replicates))
