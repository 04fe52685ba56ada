"""The Gaussian approximation of each block given the coefficients before it, which partial centring needs.

Near a point (a0, b0), let H be the likelihood's information about a block b and the coefficients a before it, and let
P be the block's prior precision. Then b's mode given a is

    b0 - K (a - a0),    K = (H_bb + P)^-1 H_ba,

and with b integrated out, the information that is left about a is the Schur complement H_aa - H_ab K. Taking the
blocks last first so writes the joint normal as a chain of conditionals. It is the blocked Cholesky factorisation of
a mixed model's equations (Bates, Mächler, Bolker and Walker 2015, "Fitting linear mixed-effects models using lme4").

`centring.py` puts z = 0 at (I + P)^-1 (h - C a), where I is the part of H_bb within levels. That is the mode above if

    C = (I + P) K,    h = (I + P) b0 + C a0.

Without this, an intercept and the mean of its groups' effects would lie along a ridge that no diagonal scaling mends.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from pmglm.arrays import Floats, Real
from pmglm.families.support import Kind
from pmglm.geometry.curvature import diagonalised
from pmglm.inference.coordinates.centring import Approximation, Wide
from pmglm.inference.coordinates.fields import Bumps
from pmglm.inference.coordinates.joint import joint_approximation
from pmglm.inference.coordinates.target import Target
from pmglm.links import IDENTITY
from pmglm.numerics.sparse import in_columns, solve_by_sets
from pmglm.priors.prior import Prior, centre_and_spread
from pmglm.spec import Part
from pmglm.spec.default_normal import WIDTH
from pmglm.terms import Block, LevelBlock
from pmglm.terms.blocks import Centring, LinkedBlock, NormalBlock
from pmglm.terms.chains import ChainBlock
from pmglm.terms.fields import FieldBlock

type Approximations = Mapping[NormalBlock, Approximation]

_MOST_SOLVED = 2000  # the largest block whose levels' joint response to earlier coefficients is worked out
_MOST_NUMBERS = 20_000_000  # in the response of linked levels


def first_approximations(target: Target, point: Floats) -> Approximations:
    """Approximations for the starting point, where every block's z is 0."""
    blank = {
        block: _blank(target, block, _prior_normal(target, part, block) if isinstance(block, Wide) else None)
        for part, blocks in target.blocks.items()
        for block in blocks
    }
    if target.true_values:
        blank[target.true_values] = target.true_values.approximation()
    return approximations_at(target, blank, point) if blank else {}


def _blank(target: Target, block: NormalBlock, basis: tuple[Floats, Floats] | None = None) -> Approximation:
    """No information, under which the block is not centred at all."""
    size, information = block.levels * block.width, np.zeros((block.levels, block.width, block.width))
    if isinstance(block, LevelBlock) and block.mixing is not None:
        basis = block.mixing, np.zeros(block.levels)
    bumps = _bumps(block, information, [hyper.start for hyper in block.hypers], information[:, 0], True)
    return Approximation(
        information, np.zeros(size), sparse.csr_array((size, target.likelihood.size)), basis=basis, bumps=bumps
    )


def _bumps(block: NormalBlock, within: Floats, hypers: Sequence[Real], b: Floats, quadratic: bool) -> Bumps | None:
    if not isinstance(block, FieldBlock):
        return None
    return Bumps.of(block, within[:, 0, 0], np.ravel(hypers).tolist(), b[:, 1], quadratic)


def approximations_at(target: Target, current: Approximations, point: Floats) -> Approximations:
    """New approximations, which put z = 0 at the coefficients that this point has under the current ones."""
    program, cells = target.program(current)
    values = program.finish(np.arange(program.cells)).report(point)
    hypers = {block: [values[cells.hypers[hyper]] for hyper in block.whole.hypers] for block in current}
    found: dict[NormalBlock, Approximation] = {}
    for part in target.blocks:
        # The information scales with the dispersion, but not level by level if levels trade off against each other.
        follows = not any(block.centring is Centring.COUPLED for block in target.blocks[part])
        dispersion, power = target.dispersion_of(part)
        power, grouped = power * follows, follows and part.parameter.main and bool(target.grouped_dispersion)
        for block, approximation in _eliminated(target, part, values[cells.coefficients], hypers).items():
            share = target.likelihood.noise_share(part, block, values[cells.coefficients]) if power else None
            reference = values[cells.coefficients[dispersion]]
            found[block] = replace(approximation, power=power, reference=reference, share=share)
            if grouped and block.lookup is not None and (block.independent or isinstance(block, ChainBlock)):
                found[block] = _following_levels(target, part, block, approximation, values[cells.coefficients])
            power *= block.independent  # related levels, often one for each row, leave earlier blocks little to gain
            grouped = grouped and block.independent
    if true := target.true_values:
        found[true] = true.approximation(values[cells.coefficients], values[cells.coefficients[target.dispersion]])
    return found


def _following_levels(
    target: Target, part: Part, block: NormalBlock, approximation: Approximation, coefficients: Floats
) -> Approximation:
    """With each level's information following the mean of the dispersion's predictor on its own rows."""
    likelihood, source, dispersion = target.likelihood, target.grouped_dispersion, target.spec.family.dispersion
    assert source is not None
    assert block.lookup is not None
    assert dispersion is not None
    codes = likelihood.predictors[part.name].lookups[block.lookup].codes
    weights = likelihood.row_information(part, coefficients)
    weights = weights / np.maximum(np.bincount(codes, weights)[codes], 1e-300)
    mean = sparse.csr_array((weights, (codes, np.arange(len(codes)))), (block.levels, len(codes)))
    own = sparse.hstack([sparse.csr_array(mean @ columns) for columns in likelihood.matrix(source)], format="csr")
    placed = own.data, own.indices + likelihood.spans[source.name].start, own.indptr
    by_level = sparse.csr_array(placed, (block.levels, likelihood.size))
    share, reference = likelihood.noise_share(part, block, coefficients), by_level @ coefficients
    return replace(approximation, power=dispersion.power, reference=reference, share=share, by_level=by_level)


def _eliminated(
    target: Target, part: Part, coefficients: Floats, hypers: Mapping[NormalBlock, Sequence[Real]]
) -> Approximations:
    """A part's approximations, last block first. Each has what is left once later ones are integrated out."""
    likelihood = target.likelihood
    found: dict[NormalBlock, Approximation] = {}
    start = likelihood.spans[part.name].start
    information = likelihood.information(part, coefficients)
    earlier = np.ones(information.shape[0])
    for block in reversed(target.blocks[part]):
        own = likelihood.positions(part, block) - start
        earlier[own] = 0
        rows = information[own.ravel()]
        if isinstance(block, Wide):
            found[block] = _wide(target, part, block, rows[:, own[:, 0]].toarray(), coefficients[own[:, 0] + start])
            continue
        if block.centring is Centring.NONE:
            found[block] = _blank(target, block)
            continue
        between = sparse.csr_array(rows @ sparse.diags_array(earlier))  # H_ba
        between.eliminate_zeros()
        among, b, basis = rows[:, own.ravel()], coefficients[own + start], None  # H_bb and b0
        if isinstance(block, LevelBlock) and block.mixing is not None:
            among, between, b, basis = _unmixed(block.mixing, among, between, b)
        within = _diagonal_blocks(among, block.width) * _trust(target, block)
        precision, response = _response(block, hypers[block], among, within, between)  # I + P, and K
        if block is not target.blocks[part][0]:
            information = sparse.csr_array(information - between.T @ response)  # the Schur complement
        if isinstance(block, LevelBlock) and block.centring is Centring.JOINT:
            places, shape = own[:, 0] + start, (own.size, likelihood.size)
            whole = sparse.csr_array((between.data, between.indices + start, between.indptr), shape)
            matrix, slopes = rows[:, own[:, 0]].toarray(), likelihood.slopes(coefficients)[places]
            found[block] = joint_approximation(
                matrix,
                whole,
                _prior_precision(block, hypers[block])[:, 0, 0],
                coefficients[places],
                coefficients,
                slopes,
            )
            continue
        by_effect = np.arange(own.size).reshape(own.shape).T.ravel()
        in_part = sparse.csr_array(precision @ response)[by_effect]  # C, over this part alone
        cross = sparse.csr_array((in_part.data, in_part.indices + start, in_part.indptr), (own.size, likelihood.size))
        pull = precision @ b.ravel() + _from_other_shares(target, block, hypers[block], coefficients)
        if block is target.blocks[part][-1] and not block.independent and _is_quadratic(target, part):
            slopes = likelihood.slopes(coefficients)[own + start]  # Pb only at the exact mode
            pull = _block_diagonal(within) @ b.ravel() + (slopes if basis is None else basis[0].T @ slopes).ravel()
        shift = pull[by_effect] + cross @ coefficients
        found[block] = Approximation(
            within,
            shift,
            cross,
            basis=basis,
            bumps=_bumps(block, within, hypers[block], b, _is_quadratic(target, part)),
        )
    return found


def _from_other_shares(target: Target, block: NormalBlock, hypers: Sequence[Real], coefficients: Floats) -> Real:
    """What the effects of other parts add to P b0, if the block is a share of a larger one."""
    if block.whole is block:
        return 0.0
    b = np.hstack([coefficients[target.likelihood.positions(*pair)] for pair in target.spec.shares(block.whole)])
    b[:, block.places] = 0.0
    return np.einsum("lij,lj->li", _prior_precision(block.whole, hypers)[:, block.places], b).ravel()


def _trust(target: Target, block: NormalBlock) -> float:
    """The share of I to use. One or two binary rows are a wall for their level, which a parabola overstates."""
    few = target.spec.family.support.kind is Kind.BINARY and target.spec.weights.sum() <= 2 * block.levels
    return 0.5 if few and not block.independent else 1.0


def _is_quadratic(target: Target, part: Part) -> bool:
    """Whether h can be exact. As sigma goes to 0, any error in it is ever more sds."""
    normal = part not in target.spec.parts or (target.spec.family.least_squares and part.parameter.main)
    return normal and part.parameter.link == IDENTITY


def _unmixed(
    mixing: Floats, among: sparse.csr_array, between: sparse.csr_array, b: Floats
) -> tuple[sparse.csr_array, sparse.csr_array, Floats, tuple[Floats, Floats]]:
    """H_bb within levels, H_ba and b0 of the independent levels behind a mixed block, and the basis of those.

    Any rotation Q leaves them independent. That which makes Q'S'HSQ diagonal, for the mixing S and the first effect's
    H, leaves them independent given the rows too.
    """
    levels, width = b.shape
    axes = diagonalised(mixing, among[::width, ::width])[1]
    basis, span, used = mixing @ axes, range(width), np.unique(between.indices)
    within = np.array([[(basis * (among[i::width, j::width] @ basis)).sum(axis=0) for j in span] for i in span])
    turned = (basis.T @ between[:, used].toarray().reshape(levels, -1)).reshape(b.size, len(used))
    b = axes.T @ linalg.solve_triangular(mixing, b, lower=True)
    return _block_diagonal(within.T), in_columns(turned, used, between.shape), b, (basis, np.zeros(levels))


def _diagonal_blocks(matrix: sparse.csr_array, width: int) -> Floats:
    """I: each level's own information, less any negative curvature of a likelihood that is not log-concave."""
    own = np.arange(matrix.shape[0]).reshape(-1, width)
    rows, columns = np.broadcast_arrays(own[:, :, None], own[:, None, :])
    sizes, axes = np.linalg.eigh(matrix[rows.ravel(), columns.ravel()].reshape(rows.shape))
    blocks = (axes * np.maximum(sizes, 0)[:, None, :]) @ axes.mT
    ridge = 1e-12 * np.eye(width)  # positive definite, even with columns that differ only by rounding
    return blocks * (1 + ridge)


def _block_diagonal(blocks: Floats) -> sparse.csr_array:
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()


def _response(
    block: NormalBlock, hypers: Sequence[Real], among: sparse.csr_array, within: Floats, between: sparse.csr_array
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """I + P, and K: how far the block's mode falls as each earlier coefficient rises. It is from H_bb, I and H_ba.

    Integrating out a crossed term couples the levels. Where none has, or they are too many, I stands in for H_bb.
    """
    used = np.unique(between.indices)
    coupled = among.nnz > within.size and max(among.shape[0], len(used)) <= _MOST_SOLVED
    if isinstance(block, LinkedBlock):
        root = block.whitening(np.ravel(hypers).tolist())
        precision = sparse.csr_array(_block_diagonal(within) + root.T @ root)
        response = solve_by_sets(among + root.T @ root if coupled else precision, between, block.summed, _MOST_NUMBERS)
        return precision, sparse.diags_array(1 / precision.diagonal()) @ between if response is None else response
    prior = _prior_precision(block.whole, hypers)[:, block.places, block.places]
    if not coupled:
        return _block_diagonal(within + prior), _block_diagonal(np.linalg.inv(within + prior)) @ between
    solved = np.linalg.solve((among + _block_diagonal(prior)).toarray(), between[:, used].toarray())
    return _block_diagonal(within + prior), in_columns(solved, used, between.shape)


def _prior_precision(block: Block, hypers: Sequence[Real]) -> Floats:
    """P = (LL')^-1 for each level."""
    assert isinstance(block, LevelBlock)
    factor = np.zeros((block.levels, block.width, block.width))
    for i, row in enumerate(block.factor(hypers, block.data)):
        for j, entry in enumerate(row):
            factor[:, i, j] = entry
    inverse = np.linalg.inv(factor)
    return inverse.mT @ inverse


def _prior_normal(target: Target, part: Part, block: Wide) -> tuple[Floats, Floats]:
    """A root of the covariance, and the mean, of a normal that stands in for the columns' priors."""
    columns = list(block.columns)
    means, sds = part.fixed_coefficients, WIDTH * part.default.unit / part.spreads
    for j in columns:
        if isinstance(prior := part.priors[j], Prior) and prior.proper:
            means[j], sds[j] = centre_and_spread(prior)
    root = np.diag(sds)
    if part.joint:
        root = linalg.solve_triangular(part.joint.over(list(range(len(sds))))[0], root)
    if part.intercept:
        root[0] -= target.to_prior(part)[columns] @ root[columns]
        means[0] -= target.to_prior(part) @ means
    return root[np.ix_(columns, columns)], means[columns]


def _wide(target: Target, part: Part, block: Wide, information: Floats, coefficients: Floats) -> Approximation:
    """With a prior of Normal(m, SS') and S'HS = QDQ', the coordinates b of m + SQb have P = 1 and a diagonal I = D."""
    root, mean = _prior_normal(target, part, block)
    sizes, axes = np.linalg.eigh(root.T @ information @ root)
    sizes = np.where(sizes > 1e-13 * sizes[-1], sizes, 0.0)
    shift = (sizes + 1) * np.linalg.solve(root @ axes, coefficients - mean) * (sizes > 0)
    nothing = sparse.csr_array((len(mean), target.likelihood.size))
    return Approximation(sizes[:, None, None], shift, nothing, basis=(root @ axes, mean))
