"""Small triangular matrices as lists of rows, written out in `ops` so that they can be traced."""

from pmglm.arrays import Real
from pmglm.numerics import ops

type Triangle = list[list[Real]]  # row i has i + 1 entries


def cholesky(matrix: Triangle) -> Triangle:
    """The lower-triangular root of a symmetric matrix, given by its lower triangle."""
    root: Triangle = []
    for i, given in enumerate(matrix):
        row: list[Real] = []
        for j in range(i):
            row.append((given[j] - sum(row[k] * root[j][k] for k in range(j))) / root[j][j])
        root.append([*row, ops.sqrt(given[i] - sum(entry * entry for entry in row))])
    return root


def products(rows: Triangle) -> list[Real]:
    """The inner product of each row with each earlier one."""
    return [sum(a * b for a, b in zip(row, above, strict=False)) for i, row in enumerate(rows) for above in rows[:i]]
