"""The model as cross-products, after which no row is read again."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pmglm.arrays import Floats
from pmglm.geometry.curvature import coefficient_root, diagonalised
from pmglm.spec import Spec
from pmglm.terms import Block, LevelBlock


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """Of Z, the looked-up effects' columns, and of B = [X root, y - offset - X centre], under the rows' weights.

    The coefficients are `centre + root @ g`. That keeps B well conditioned, and its last column small. A block
    with a known covariance stands here as the independent levels behind it, which `bases` turns into its effects.
    """

    places: dict[Block, range]  # of each block among Z's columns: effect by effect, and within that by level
    effects: sparse.csr_array  # Z'Z
    edge: Floats  # B'Z
    corner: Floats  # B'B
    prior: Floats  # the coefficients' log prior is -[g, -1]' prior [g, -1] / 2
    centre: Floats
    root: Floats
    bases: dict[Block, Floats]

    @classmethod
    def of(cls, spec: Spec) -> "CrossProducts":
        part, weights = spec.parts[0], spec.least_squares_weights
        information = weights * (spec.weights.sum() / weights.sum()) / part.default.unit**2
        rows, count = part.predictor(spec.rows), len(part.labels)
        y = spec.data["y"] if rows.offset is None else spec.data["y"] - rows.offset
        own, root = [j for j, prior in enumerate(part.priors) if prior is not None], np.eye(count)
        if own:
            root[np.ix_(own, own)] = coefficient_root(part, own, rows.x[:, own], information)
        x = rows.x @ root
        fitted = np.isin(np.arange(count), own) * ((information * y) @ x)
        border = np.column_stack([x, y - x @ fitted])
        places, z = _effects(spec)
        weighted = z.T.multiply(weights).tocsr()
        centre = root @ fitted
        residuals = prior_residuals(spec, centre, root)
        corner = border.T @ (border * weights[:, None])
        effects, edge, bases = weighted @ z, (weighted @ border).T, dict[Block, Floats]()
        for block, place in places.items():
            if isinstance(block, LevelBlock) and block.mixing is not None:
                effects, bases[block] = _unmixed(effects, place, block.mixing)
                edge[:, place] = edge[:, place] @ bases[block]
        return cls(places, effects, edge, corner, residuals.T @ residuals, centre, root, bases)


def _unmixed(effects: sparse.csr_array, place: range, mixing: Floats) -> tuple[sparse.csr_array, Floats]:
    """Z'Z with one effect's columns turned so that their own part is diagonal, and the basis that does it."""
    sizes, axes = diagonalised(mixing, effects[place][:, place])
    basis, others = mixing @ axes, np.setdiff1d(np.arange(effects.shape[0]), place)
    cross = effects[others][:, place] @ basis
    blocks = [
        [sparse.diags_array(sizes), sparse.csr_array(cross.T)],
        [sparse.csr_array(cross), effects[others][:, others]],
    ]
    order = np.argsort(np.concatenate([place, others]))
    return sparse.block_array(blocks, format="csr")[order][:, order], basis


def prior_residuals(spec: Spec, centre: Floats, root: Floats) -> Floats:
    """[P m], such that the log prior of the coefficients `centre + root @ g` is -|P g - m|^2 / 2."""
    part = spec.parts[0]
    # The quantities that follow the priors independently, at one step along each axis of g and at the centre
    quantities = spec.under_priors(part, lambda _: np.column_stack([centre[:, None] + root, centre]))
    means, sds = np.array([_normal(prior) for prior in part.priors]).reshape(-1, 2).T
    return np.column_stack([quantities[:, :-1] - quantities[:, -1:], means - quantities[:, -1]]) / sds[:, None]


def _normal(prior: object) -> tuple[float, float]:
    """The mean and sd. A flat prior, and a penalised column's, add nothing here."""
    values = getattr(prior, "values", {})
    return values.get("mu", 0.0), values.get("sigma", np.inf)


def _effects(spec: Spec) -> tuple[dict[Block, range], sparse.csr_array]:
    """The blocks' places, largest first, and Z."""
    places, codes, values, start = {}, [], [], 0
    for _, block, _, rows in sorted(spec.looked_up(), key=lambda found: -found[1].levels):
        places[block] = range(start, start + block.levels * block.width)
        codes += [start + k * block.levels + rows.codes for k in range(block.width)]
        values += [rows.x[:, effect] for effect in block.effects]
        start = places[block].stop
    if not places:
        return places, sparse.csr_array((len(spec.rows), 0))
    starts = np.arange(len(spec.rows) + 1) * len(codes)
    entries = np.column_stack(values).ravel(), np.column_stack(codes).ravel(), starts
    return places, sparse.csr_array(entries, (len(spec.rows), start))
