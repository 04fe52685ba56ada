"""Chains that take each turn in order: its scales with its effects integrated out, and then those effects."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from pmglm.arrays import Floats
from pmglm.inference.diagnosis.report import Run, by_variable
from pmglm.inference.gaussian.dense import DenseSolver, DenseTurn
from pmglm.inference.gaussian.products import CrossProducts
from pmglm.inference.gaussian.proposals import Mixture, Proposal
from pmglm.inference.gaussian.scales import Scales
from pmglm.inference.gaussian.spectral import sample_spectral
from pmglm.inference.gaussian.turns import Solver as SparseSolver
from pmglm.inference.gaussian.turns import Turn, plan_turns
from pmglm.inference.modes.climb import Objective, Peak, climb, summit
from pmglm.inference.sampling.options import Options
from pmglm.inference.sampling.retries import Trace, is_good_enough, until_sound
from pmglm.inference.sampling.settings import Setting
from pmglm.links import IDENTITY
from pmglm.numerics.cores import in_parallel, serial_blas
from pmglm.priors import Fixed, Prior
from pmglm.progress import Progress
from pmglm.spec import Spec
from pmglm.terms import LevelBlock
from pmglm.terms.blocks import Centring
from pmglm.terms.chains import ChainBlock

type Solver = SparseSolver | DenseSolver
type Proposer = Proposal | Mixture

_LEAST_EFFECTS = 100  # with fewer, NUTS is as quick
_MOST_COLUMNS = 200  # with more, a dense matrix at every step costs too much
_MOST_DENSE_EFFECTS = 400  # beside a term whose columns overlap
_MOST_BESIDE_MIXED = 50  # other effects, each of which is tied to every level under a known covariance
_MOST_STILL = 0.36  # the share of sweeps in which a turn may fail to move
_LEAST_ACCEPTED = 0.25  # proposals that fit the scales worse than this would miss their tails
_WARM_UP = (20, 30, 50)  # sweeps, after each of which the proposals are fitted to the draws
_DENSE_WARM_UP = (30, 60, 240)  # a length scale and its sd lie along a curved ridge
_SWEEPS_AT_ONCE = 125  # between looks at the progress bar and at Ctrl-C
_NEGLIGIBLE = 9.0  # a second peak that is lower by this much holds no mass
_METHOD = Setting("Gibbs sampling, with the effects integrated out for the scales", 0, 0.0)


def sample_gaussian(spec: Spec, options: Options, rough: bool = False) -> Run | None:
    """None if NUTS should sample the model. A `rough` run is kept however it mixes."""
    if not _is_normal(spec):
        return None
    effects = sum(block.levels * block.width for _, block, _, _ in spec.looked_up())
    related = [block for block in spec.blocks if not block.independent]
    for block in (block for block in related if isinstance(block, LevelBlock)):
        if len(related) > 1 or block.width > 1 or effects - block.levels > _MOST_BESIDE_MIXED:
            return None
    if _overlaps(spec) and effects <= _MOST_DENSE_EFFECTS:
        return _sample_by_turns(spec, options, dense=True, rough=rough)
    if len(spec.parts[0].labels) > _MOST_COLUMNS:
        return None if spec.blocks or len(spec.parts) == 1 else sample_spectral(spec, options)
    return _sample_by_turns(spec, options) if effects >= _LEAST_EFFECTS or related else None


def _overlaps(spec: Spec) -> bool:
    return any(isinstance(block, LevelBlock) and block.centring is Centring.JOINT for block in spec.blocks)


def _is_normal(spec: Spec) -> bool:
    """Whether the model is normal and linear, given a few scales."""
    main, *others = spec.parts
    blocks = [
        block
        for block in spec.blocks
        if isinstance(block, LevelBlock | ChainBlock) and block.centring in (Centring.PARTIAL, Centring.JOINT)
    ]
    by_level = [block for block in blocks if isinstance(block, LevelBlock) and not block.columns]
    return (
        spec.family.least_squares
        and main.parameter.link == IDENTITY
        and all(part.constant for part in others)
        and not spec.fixed
        and not spec.uncertain
        and not any(isinstance(hyper.prior, Fixed) for block in blocks for hyper in block.hypers)
        and len(blocks) == len(spec.blocks)
        and not any(hyper.variable.dim for block in blocks for hyper in block.hypers)
        and not any(np.ndim(column) for block in by_level for column in block.data.values())
        and all(
            isinstance(p, Prior) and p.common and p.name in ("Normal", "Flat") for p in main.priors if p is not None
        )
        and bool(spec.weights.any())
    )


@serial_blas()
@np.errstate(all="ignore")
def _sample_by_turns(spec: Spec, options: Options, dense: bool = False, rough: bool = False) -> Run | None:
    """None if the scales mix poorly or may have a second mode, or the rows are fitted too closely for the digits."""
    products = CrossProducts.of(spec)
    scales = Scales(spec, spec.blocks)
    turns: Sequence[Turn | DenseTurn] = (
        [DenseTurn(spec, products, scales)] if dense else plan_turns(spec, products, scales)
    )
    first, *seeds = np.random.default_rng(options.seed).spawn(1 + options.chains)
    pilot = _Chain(turns, scales.start.copy(), np.zeros(products.effects.shape[0]), first)
    proposals = pilot.climb(rough)
    if proposals is None or products.corner[-1, -1] > 1e12 * pilot.solvers[0].reported[1]:
        return None
    chains = [_Chain(turns, pilot.dispersed(proposals, rng), pilot.effects.copy(), rng) for rng in seeds]
    sampler = _Sampler(spec, chains, proposals, options.cores)
    with Progress(options.progressbar) as progress:
        if not rough and sampler.warm_up() < _LEAST_ACCEPTED:
            return None
        run, ladder = partial(sampler.run, progress), [_METHOD] * (2 - rough)
        trace, diagnosis = until_sound(
            spec, run, ladder, options, progress, lambda slow, _: sampler.refit(np.concatenate(slow.others["points"]))
        )
    return (
        Run(by_variable(spec, trace.cells), trace.statistics, diagnosis) if rough or is_good_enough(diagnosis) else None
    )


def _offers(proposal: Proposer, rng: np.random.Generator) -> Iterator[tuple[Floats, float, float]]:
    """Draws without end, each with its log density and a standard exponential number."""
    while True:
        x = proposal.draw(256, rng)
        yield from zip(x, proposal.log_density(x).tolist(), rng.standard_exponential(len(x)).tolist(), strict=True)


class _Chain:
    def __init__(
        self, turns: Sequence[Turn | DenseTurn], point: Floats, effects: Floats, rng: np.random.Generator
    ) -> None:
        self.solvers, self.point, self.effects = [turn.solver() for turn in turns], point, effects
        self.rng = np.random.Generator(np.random.SFC64(rng.integers(2**63)))  # the quickest of NumPy's
        self._normals = [np.empty(turn.size) for turn in turns]
        self.accepted = [0.0] * len(turns)  # each turn adds the share of its steps that it accepted

    @property
    def coefficients(self) -> Floats:
        """g: see `CrossProducts`."""
        return self._normals[-1][len(self.solvers[-1].turn.own) :]

    def _moved_to(self, solver: Solver, values: Floats) -> float:
        self.point[solver.turn.moved] = values
        return solver.log_density(self.point)

    def _draw(self, solver: Solver, normals: Floats) -> None:
        solver.draw(self.rng.standard_normal(out=normals))
        self.effects[solver.turn.own] = normals[: len(solver.turn.own)]

    def sweeps(self, proposals: Sequence[Proposer], tries: Sequence[int]) -> Iterator[None]:
        """One of each turn, without end. Each turn makes this many Metropolis-Hastings steps."""
        steps = [self._steps(*arguments) for arguments in zip(range(len(tries)), proposals, tries, strict=True)]
        while True:
            for step in steps:
                next(step)
            yield

    def _steps(self, k: int, proposal: Proposer, tries: int) -> Iterator[None]:
        solver, offers, height = self.solvers[k], _offers(proposal, self.rng), None
        values = self.point[solver.turn.moved]
        (offered,) = proposal.log_density(values[None])
        while True:
            if len(self.solvers) > 1 or height is None:
                solver.given(self.effects)
                height = solver.log_density(self.point)
                solver.keep()
            for trial, trial_offered, exponential in itertools.islice(offers, tries):
                trial_height = self._moved_to(solver, trial)
                if trial_height - trial_offered > height - offered - exponential:
                    values, height, offered = trial, trial_height, trial_offered
                    solver.keep()
                    self.accepted[k] += solver.turn.holds / tries
            self.point[solver.turn.moved] = values
            for _ in range(solver.turn.holds):
                self._draw(solver, self._normals[k])
                yield

    # ---- before sampling

    def climb(self, rough: bool) -> list[Proposer] | None:
        """Take each turn's scales to their mode, given a draw of the other effects. None if one has two.

        A dense turn may have several, as length scales often do. A `rough` climb looks for no second one.
        """
        peaks: list[Peak] = []
        for _ in range(1 if len(self.solvers) == 1 else 3):
            before, peaks = peaks, []
            for k, (solver, normals) in enumerate(zip(self.solvers, self._normals, strict=True)):
                solver.given(self.effects)
                start = self.point[solver.turn.moved]
                root = before[k].root if before else 0.05 * np.eye(len(start))
                objective = self._objective(solver)
                start = climb(objective, start, root, 0.1, strides=np.full(len(start), 1.5)).point
                peaks.append(summit(objective, start, root))
                if not np.isfinite(self._moved_to(solver, peaks[-1].point)):
                    return None
                solver.keep()
                self._draw(solver, normals)
        proposals: list[Proposer] = []
        scales = self.solvers[0].turn.scales
        for solver, peak in zip(self.solvers, peaks, strict=True):
            solver.given(self.effects)
            if not (rough or peak.settled):
                return None
            rivals = [] if rough else self._rivals(solver, peak)
            if rivals and not isinstance(solver, DenseSolver):
                return None
            parts = tuple(
                Proposal.around(each.point, each.root, 4.0 if scales.uneven else 10.0) for each in (peak, *rivals)
            )
            proposals.append(Mixture(parts, np.full(len(parts), 1 / len(parts))) if rivals else parts[0])
        return proposals

    def _objective(self, solver: Solver) -> Objective:
        """With a gradient by forward differences, which is good enough to place the proposals."""

        def objective(values: Floats) -> tuple[float, Floats]:
            ahead = np.array([self._moved_to(solver, values + step) for step in 1e-4 * np.eye(len(values))])
            height = self._moved_to(solver, values)
            return height if np.isfinite(ahead).all() else -np.inf, (ahead - height) / 1e-4

        return objective

    def _rivals(self, solver: Solver, peak: Peak) -> list[Peak]:
        """The other peaks that may hold mass, at which climbs from far along each scale end."""
        objective, moved, scales = self._objective(solver), solver.turn.moved, solver.turn.scales
        found, strides = [peak], np.full(len(moved), 0.7)  # a longer one could leap over a mode
        height = self._moved_to(solver, peak.point)

        def is_known(values: Floats) -> bool:
            return any(np.linalg.norm(np.linalg.solve(each.root, values - each.point)) < 4 for each in found)

        for k in np.flatnonzero(scales.logs[moved]):
            for far in (peak.point[k] - 3, max(peak.point[k] + 1.5, scales.start[moved[k]] + 2)):
                start = np.where(np.arange(len(moved)) == k, far, peak.point)
                end = climb(objective, start, peak.root, 1e-4, 60, strides, until=is_known)
                if end.height > height - _NEGLIGIBLE and not is_known(end.point):
                    top = summit(objective, end.point, peak.root)
                    found.append(top if top.settled else Peak(end.point, end.height, peak.root))
        self._moved_to(solver, peak.point)
        return found[1:]

    def dispersed(self, proposals: Sequence[Proposer], rng: np.random.Generator) -> Floats:
        """A point spread wider than the posterior, so that R-hat can tell."""
        point = self.point.copy()
        for solver, own in zip(self.solvers, proposals, strict=True):
            point[solver.turn.moved] = own.dispersal(rng)
        return point


class _Sampler:
    def __init__(self, spec: Spec, chains: list[_Chain], proposals: list[Proposer], cores: int) -> None:
        self.spec, self.chains, self.proposals, self.cores = spec, chains, proposals, cores
        self.turns = [solver.turn for solver in chains[0].solvers]
        self.tries = [2] * len(self.turns)

    def warm_up(self) -> float:
        """Fit the proposals to the draws, and choose how many steps give a turn a good chance of moving.

        Returns the least share of its steps that a turn accepted.
        """

        def points(count: int, chain: _Chain) -> Floats:
            chain.accepted = [0.0] * len(self.turns)
            sweeps = itertools.islice(chain.sweeps(self.proposals, self.tries), count)
            return np.array([chain.point.copy() for _ in sweeps])[count // 5 :]

        still = _MOST_STILL**2 if self.turns[0].scales.uneven else _MOST_STILL
        for count in _DENSE_WARM_UP if isinstance(self.turns[0], DenseTurn) else _WARM_UP:
            self.refit(np.concatenate(list(in_parallel(partial(points, count), self.chains, self.cores))))
            refused = 1 - np.mean([chain.accepted for chain in self.chains], axis=0) / count
            self.tries = np.clip(np.ceil(np.log(still) / np.log(refused.clip(0.01, 0.99))), 1, 6).astype(int).tolist()
        return 1 - float(refused.max())

    def refit(self, points: Floats) -> None:
        """Fit the proposals to these draws of the scales. A slow run's own may show a tail that the warm-up missed."""
        pairs = zip(self.proposals, self.turns, strict=True)
        self.proposals = [own.refitted(points[:, turn.moved]) for own, turn in pairs]

    def run(self, progress: Progress, setting: Setting, draws: int) -> Trace:
        """Each chain goes on from where it was."""
        spec, products, scales = self.spec, self.turns[0].products, self.turns[0].scales
        shape = len(self.chains), draws
        cells, points = np.empty((*shape, len(spec.labels))), np.empty((*shape, len(scales.start)))
        sweeps = [
            itertools.islice(c.sweeps(self.proposals, self.tries), setting.thin - 1, None, setting.thin)
            for c in self.chains
        ]
        values = by_variable(spec, cells)
        reported, g = np.empty((*shape, scales.density.reported)), np.empty((*shape, len(products.centre)))
        copies = [
            (values[variable.name], slice(place.start + k * block.levels, place.start + (k + 1) * block.levels))
            for block, place in products.places.items()
            for k, variable in enumerate(block.variables)
        ]

        def advance(some: range, number: int) -> None:
            chain = self.chains[number]
            for draw in some:
                next(sweeps[number])
                reported[number, draw], g[number, draw] = chain.solvers[-1].reported, chain.coefficients
                points[number, draw] = chain.point
                for kept, place in copies:
                    kept[number, draw] = chain.effects[place]

        at_once = max(_SWEEPS_AT_ONCE // setting.thin, 1)
        for start in range(0, draws, at_once):
            list(in_parallel(partial(advance, range(draws)[start : start + at_once]), range(shape[0]), self.cores))
            progress.update(min((start + at_once) / draws, 1.0), force=start + at_once >= draws)
        for k, variable in enumerate(scales.variables, scales.count):
            values[variable.name][:] = reported[:, :, k]
        for block, basis in products.bases.items():
            for chain in values[block.variables[0].name]:
                chain[:] = chain @ basis.T
        main, coefficients = spec.parts[0], products.centre + g @ products.root.T
        if main.shown:
            values[main.variable.name][:] = coefficients[:, :, list(main.shown)]
        for block in spec.blocks:
            if block.columns:
                values[block.variables[0].name][:] = coefficients[:, :, list(block.columns)]
        never, steps = np.zeros(shape, bool), np.full(shape, sum(self.tries) * setting.thin)
        statistics = {"diverging": never, "reached_max_treedepth": never.copy(), "n_steps": steps}
        return Trace(cells, statistics, {"points": points})
