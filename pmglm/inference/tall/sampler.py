"""Draws under a stand-in for the table, which are then held against the exact likelihood of every row."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.design.partitioned.whole import GATHER, refusal
from pmglm.errors import PmglmError
from pmglm.inference.density.reduction import reduced_rows
from pmglm.inference.density.shortcut import Inexact
from pmglm.inference.diagnosis.report import Run, by_variable, diagnose
from pmglm.inference.sampling.fused import sample_modes
from pmglm.inference.sampling.options import Options
from pmglm.inference.sampling.settings import chosen
from pmglm.inference.shortcuts.error import measured_error, most_error, stated
from pmglm.inference.shortcuts.resampling import resampled
from pmglm.inference.tall.stand_in import StandIn
from pmglm.numerics import thinning
from pmglm.numerics.cores import serial_blas
from pmglm.spec import Spec
from pmglm.spec.build import specify_design

_TALL = 6  # times the rows that would stand in
_ROWS_FOR_EACH = 60  # coefficient or effect, among those that stand in
_MORE_ROWS = 6  # awkward ones in a second try, for each that is taken at random
_WORTH_GROWING = 15  # times the rows that stand in. On fewer, every draw's exact weight costs less than another try


def is_tall(spec: Spec) -> bool:
    """Whether a table in memory has so many distinct rows that a stand-in pays."""
    enough = _TALL * (thinning.SIZE + _ROWS_FOR_EACH * len(spec.labels))
    if len(spec.rows) < enough or spec.uncertain or spec.tensors or any(block.approximate for block in spec.blocks):
        return False
    return len(reduced_rows(spec)) >= enough


@serial_blas()
def sample_tall(spec: Spec, options: Options) -> Run:
    """Raises `Inexact` if neither a stand-in nor exact weights for its draws will serve."""
    stand_in, seeds = StandIn.found(spec, options), np.random.default_rng([options.seed, 1])
    run, points, serves = _measured(stand_in)
    if not serves and stand_in.count < _WORTH_GROWING * len(stand_in.chosen):
        with suppress(Inexact):
            return _reweighed(stand_in, run, points, seeds)
    if not serves:
        stand_in = stand_in.about(stand_in.place(points), _MORE_ROWS * thinning.SIZE)
        run, points, serves = _measured(stand_in)
    return run if serves else _reweighed(stand_in, run, points, seeds)


def sample_partitioned(spec: Spec, options: Options) -> Run:
    """The same for a table that has no other way to be read."""
    with _without_fallback(spec, options):
        return sample_tall(spec, options)


def confirmed(spec: Spec, options: Options) -> Spec:
    """The sample of a partitioned table may be separated where the whole is not. If so, the rows that show it join."""
    if not (spec.design.whole and spec.separated):
        return spec
    with _without_fallback(spec, options), serial_blas():
        rows = StandIn.found(spec, options).chosen
    again = specify_design(spec.design.resampled(rows), spec.family, spec.chosen)
    return spec if again.separated == spec.separated else again


@contextmanager
def _without_fallback(spec: Spec, options: Options) -> Iterator[None]:
    """Refuse whatever would read every partition for each gradient."""
    if chosen(options):
        raise refusal("Plain NUTS, which tune= or target_accept= asks for,", "Leave those out.")
    if options.sampler == "pymc" or options.pymc or not spec.compiled:
        raise refusal("PyMC's sampler", "Leave out sampler= and its arguments, and any term with no compiled form.")
    try:
        yield
    except Inexact as reason:
        raise PmglmError(
            f"This model cannot be fitted to a partitioned table in a few passes: {reason}. Try a simpler model, the "
            f"family's usual link, or narrower priors. {GATHER}"
        ) from None


def _measured(stand_in: StandIn) -> tuple[Run, Floats, bool]:
    """A run, its draws of the likelihood's vector, and whether its error is small enough for it to be kept as it is."""
    run = sample_modes(stand_in.target, [stand_in.mode], stand_in.options)
    points = stand_in.target.likelihood.vectors(run.values)
    error, _ = measured_error(stand_in.log_weights, points)
    serves = error < most_error(len(points))
    method = (
        f"{run.diagnosis.method}; a summary that keeps {len(stand_in.chosen):,} rows stood for all {stand_in.count:,}"
    )
    method += f" ({stated(error)})" if serves else ""
    return replace(run, diagnosis=replace(run.diagnosis, method=method)), points, serves


def _reweighed(stand_in: StandIn, run: Run, points: Floats, seeds: np.random.Generator) -> Run:
    """Every draw's exact weight comes of one pass."""
    spec, old = stand_in.target.spec, run.diagnosis
    taken, efficiency = resampled(stand_in.log_weights(points).reshape(old.chains, old.draws), seeds)
    cells = np.concatenate([np.atleast_3d(run.values[v.name]) for v in spec.variables], axis=2)[taken]
    statistics = {name: values[taken] for name, values in run.statistics.items()}
    method = f"{old.method}, and exact weights corrected that ({efficiency:.0%} efficient)"
    diagnosis = diagnose(spec, cells, run.statistics["diverging"], method, (), stand_in.options.cores)
    return Run(by_variable(spec, cells), statistics, replace(diagnosis, remarks=old.remarks))
