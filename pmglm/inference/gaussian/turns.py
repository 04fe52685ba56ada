"""The sets of blocks that are integrated out together, and the linear system of each."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from pmglm.arrays import Floats
from pmglm.compiler import factorisation
from pmglm.compiler.records import Packed
from pmglm.inference.gaussian.products import CrossProducts
from pmglm.inference.gaussian.scales import Scales
from pmglm.spec import Spec
from pmglm.terms import Block

_CHEAP = 150_000  # operations in a factorisation: about what a draw costs anyway, beside two for each row


def plan_turns(spec: Spec, products: CrossProducts, scales: Scales) -> list["Turn"]:
    """Each block that has no turn yet starts one, and is joined by every other that leaves it cheap.

    A block in several turns has its scales moved in the one whose first block is most nearly nested in it. Given that
    block's effects, its own would hardly be free to change.
    """
    found: dict[Block, tuple[list[Block], sparse.csr_array]] = {}  # by the block that starts it
    for start in products.places:
        if any(start in blocks for blocks, _ in found.values()):
            continue
        for other in (start, *products.places):
            tried = [b for b in products.places if b is other or (start in found and b in found[start][0])]
            if start not in found or other not in found[start][0]:
                budget = _CHEAP + 2 * len(spec.rows) if start in found else math.inf
                if (pattern := _pattern(products, scales, tried, budget)) is not None:
                    found[start] = tried, pattern

    def crossings(start: Block, block: Block) -> float:
        """How many of the block's levels a level of the start meets."""
        met = products.effects[products.places[start][: start.levels]][:, products.places[block][: block.levels]]
        return met.nnz / start.levels if block in found[start][0] else math.inf

    owners = {
        block: block if block in found else min(found, key=partial(crossings, block=block)) for block in products.places
    }
    return [
        Turn(spec, products, scales, blocks, pattern, [block for block in blocks if owners[block] is start], not k)
        for k, (start, (blocks, pattern)) in enumerate(found.items())
    ]


def _pattern(
    products: CrossProducts, scales: Scales, blocks: Sequence[Block], budget: float
) -> sparse.csr_array | None:
    """Where L has entries below its diagonal, or None if it takes more operations than this.

    Eliminating a column with k entries takes k^2 / 2 operations, and k for each column of the border. The entries of
    the matrix itself give a lower bound on that, which spares working out the fill where it is great.
    """

    def cost(lower: sparse.sparray) -> float:
        counts = np.diff(lower.tocsc().indptr).astype(float)
        return float(counts @ (counts + len(products.corner)) / 2)

    own = np.concatenate([products.places[block] for block in blocks])
    levels = [scales.among(block) for block in blocks]
    matrix = sparse.csc_array((abs(products.effects[own][:, own]) + sparse.block_diag(levels)) != 0, dtype=float)
    if cost(sparse.tril(matrix, -1)) > budget:
        return None
    # With negative entries off a dominant diagonal, no fill cancels.
    dominant = sparse.csc_array(sparse.diags_array(matrix.sum(axis=0) + 1) - matrix)
    factors = linalg.splu(dominant, "NATURAL", 0.0, relax=1, panel_size=1, options={"SymmetricMode": True})
    lower = sparse.csr_array(sparse.tril(factors.L, -1))
    lower.sort_indices()
    return lower if cost(lower) <= budget else None


class Turn:
    """Some blocks and the coefficients, given the other blocks' effects u.

    With W = [Z X] for its own columns, r = y - Z_others u, Q = W'W + sigma^2 (prior precision) and h = W'r plus the
    prior's pull, its effects and coefficients are Normal(Q^-1 h, sigma^2 Q^-1). Integrating them out leaves

        log p = log prior - (rows - size of Q) log sigma - (log det Q + (r'r + ... - h'Q^-1 h) / sigma^2) / 2,

    whose bracket is the last pivot of Q bordered by h (Bates and others 2015, "Fitting linear mixed-effects models
    using lme4", section 3). It moves the scales of the blocks that it `owns`; the first turn moves the rest too.
    """

    holds = 1  # draws for each move of the scales

    def __init__(
        self, spec: Spec, products: CrossProducts, scales: Scales, blocks: Sequence[Block], pattern: sparse.csr_array,
        owns: Sequence[Block], first: bool,
    ) -> None:  # fmt: skip
        self.products, self.scales = products, scales
        self.own = np.concatenate([products.places[block] for block in blocks])
        self.others = np.setdiff1d(np.arange(products.effects.shape[0]), self.own)
        penalised = [block for block in spec.blocks if block.columns]
        moved = [scales.places[hyper] for block in (*owns, *penalised * first) for hyper in block.hypers]
        self.moved = np.array(scales.noise * first + moved)
        self.size = len(self.own) + len(products.corner) - 1
        self.rows_left = float(spec.weights.sum()) - self.size
        weights = sparse.csr_array(sparse.block_diag([scales.among(block) for block in blocks]))
        gram = products.effects[self.own][:, self.own]
        rows, columns = np.repeat(np.arange(len(self.own)), np.diff(pattern.indptr)), pattern.indices
        by_column = np.argsort(columns, kind="stable")
        corner_weights = np.zeros(len(products.corner), int)
        for block in penalised:
            corner_weights[list(block.columns)] = scales.weights[block][0, 0]

        def at_entries(matrix: sparse.csr_array) -> Floats:
            return matrix[rows, columns] if len(rows) else np.zeros(0)

        self.fixed = {
            "size": len(self.own),
            "leaves": int(rows[0]) if len(rows) else len(self.own),
            "border": len(products.corner),
            "starts": pattern.indptr.astype(np.int64),
            "columns": columns.astype(np.uint32),
            "entries": at_entries(gram),
            "entry_weights": at_entries(weights).astype(np.uint32),
            "diagonal": gram.diagonal(),
            "diagonal_weights": weights.diagonal().astype(np.uint32),
            "column_starts": np.searchsorted(columns[by_column], np.arange(len(self.own) + 1)),
            "rows": rows[by_column].astype(np.uint32),
            "places": np.argsort(by_column).astype(np.uint32),
            "corner_prior": products.prior,
            "corner_weights": corner_weights,
        }
        # Z'Z_others, with this turn's rows first. Only the turn that moves sigma needs r'r, and so the others' rows.
        order = np.concatenate([self.own, self.others if first else self.others[:0]])
        coupling = products.effects[order][:, self.others]
        self.coupling = coupling.indptr.astype(np.int64), coupling.indices.astype(np.uint32), coupling.data
        self.residual, self.edge_of_others = (
            products.edge[-1, order],
            np.ascontiguousarray(products.edge[:, self.others]),
        )

    def solver(self) -> "Solver":
        return Solver(self)


class Solver:
    """One chain's memory for a turn. It holds two factorisations, so that a refused proposal costs no second one."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self._edge, self._corner = np.ascontiguousarray(turn.products.edge[:, turn.own]), turn.products.corner.copy()
        self._tried, self._kept = (_Factors(turn, self._edge, self._corner) for _ in range(2))
        self._given, self._left = np.zeros(len(turn.others)), np.zeros(len(turn.residual))
        self._product = Packed(
            factorisation.Product(len(self._left), *turn.coupling, turn.residual, self._given, self._left)
        )
        self._factorise, self._draw, self._multiply = (
            factorisation.factorise(),
            factorisation.draw(),
            factorisation.multiply(),
        )

    @property
    def reported(self) -> Floats:
        """What `Scales.density` reports at the point that was kept."""
        return self._kept.reported

    def given(self, effects: Floats) -> None:
        """Take the other blocks' effects u out of y. Then r'r = y'y - u'Z'y - u'Z'r."""
        turn, size = self.turn, len(self.turn.own)
        effects.take(turn.others, out=self._given, mode="clip")
        self._multiply(self._product.address)
        self._edge[-1] = self._tried.solved[-1] = self._kept.solved[-1] = self._left[:size]
        self._corner[-1] = turn.products.corner[-1] - turn.edge_of_others @ self._given
        if len(self._left) > size:
            self._corner[-1, -1] -= self._given @ self._left[size:]

    def log_density(self, point: Floats) -> float:
        """Of the scales, up to terms in those that the turn does not move."""
        factors = self._tried
        prior = self.turn.scales.density.value_and_report(point, factors.reported)
        self._factorise(factors.system.address)
        (log_determinant, pivot), variance = factors.results.tolist(), float(factors.reported[1])
        if not (0 < variance < math.inf and pivot > 0):  # rows that are fitted exactly leave only rounding
            return -math.inf
        height = prior - (self.turn.rows_left * math.log(variance) + log_determinant + pivot / variance) / 2
        return height if math.isfinite(height) else -math.inf

    def keep(self) -> None:
        """Accept the point that was last tried."""
        self._tried, self._kept = self._kept, self._tried

    def draw(self, normals: Floats) -> None:
        """Turn standard normals into its effects and then g, at the point that was kept."""
        self._draw(self._kept.system.address, normals.ctypes.data)


class _Factors:
    def __init__(self, turn: Turn, edge: Floats, corner: Floats) -> None:
        size, entries = len(turn.own), len(turn.fixed["columns"])
        self.reported, self.solved, self.results = np.zeros(turn.scales.density.reported), edge.copy(), np.zeros(2)
        self.system = Packed(
            factorisation.System(
                **turn.fixed,
                edge=edge,
                corner=corner,
                weights=self.reported,
                lower=np.zeros(entries),
                lower_by_column=np.zeros(entries),
                inverse=np.zeros(size),
                solved=self.solved,
                root=np.zeros(corner.shape),
                work=np.zeros(size),
                scaled=np.zeros(size),
                results=self.results,
            )
        )
