"""Which sampler serves a model."""

from contextlib import suppress

from pmglm.errors import PmglmError
from pmglm.inference.density.shortcut import Inexact
from pmglm.inference.diagnosis.report import Run
from pmglm.inference.gaussian.divided import sample_divided
from pmglm.inference.gaussian.sampler import sample_gaussian
from pmglm.inference.sampling.fused import sample_fused
from pmglm.inference.sampling.options import Options
from pmglm.inference.sampling.settings import PILOT, chosen
from pmglm.inference.tall.sampler import is_tall, sample_partitioned, sample_tall
from pmglm.spec import Spec


def sample(spec: Spec, options: Options, explicit: bool = False) -> Run:
    """Draws of the parameters and, if PyMC is to sample the `explicit` graph, of its latent variables."""
    if not spec.free_labels:
        raise PmglmError("Every parameter is fixed, so there is nothing to sample. Give one a prior, or use mle().")
    if options.sampler == "fused" and not spec.compiled:
        raise PmglmError("The model has a term with no compiled form. Leave out sampler=, or pass sampler='pymc'.")
    if spec.design.whole:
        return sample_partitioned(spec, options)
    if options.sampler == "pymc" or not spec.compiled:
        from pmglm.inference.sampling.through_pymc import sample_through_pymc

        return sample_through_pymc(spec, options, explicit)
    if options.pymc:
        raise PmglmError(f"fit() takes no argument {next(iter(options.pymc))!r}. PyMC's own need sampler='pymc'.")
    if not chosen(options) and (run := sample_gaussian(spec, options) or sample_divided(spec, options)):
        return run
    if not chosen(options) and is_tall(spec):
        with suppress(Inexact):
            return sample_tall(spec, options)
    return sample_fused(spec, options)


def sample_roughly(spec: Spec, options: Options) -> Run:
    """A few draws that show where the posterior lies, with no second try."""
    short = Options(draws=100, chains=2, cores=options.cores, seed=options.seed)
    if not spec.compiled:
        return sample(spec, short)
    return sample_gaussian(spec, short, rough=True) or sample_fused(spec, short, [PILOT])
