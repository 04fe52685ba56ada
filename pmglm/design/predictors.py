"""One right-hand side on some rows: its matrix, offset and group terms, and the layout that names them."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pmglm.arrays import Floats
from pmglm.design import smooths
from pmglm.design.records import GroupRows, GroupTerm, Layout, Predictor, Term
from pmglm.errors import PmglmError, listing
from pmglm.formula import limits
from pmglm.formula.algebra import Group, Product, Smooth, Terms, column_names, term_name
from pmglm.formula.coding import CodedTerm, Coder
from pmglm.formula.expressions import FACTOR_FUNCTIONS, as_factor, finite, numbers
from pmglm.formula.factors import Factor, from_numbers, quoted
from pmglm.formula.rank import check_rank
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node

_FAR = 3  # sds between 0 and the nearest value


def predictor(terms: Terms, scope: Scope, *, absorb_intercept: bool, groups: bool) -> tuple[Layout, Predictor]:
    x, labels, runs = _matrix(terms.products, terms.smooths, scope)
    if absorb_intercept:
        x, labels = x[:, 1:], labels[1:]
        runs = tuple(replace(run, start=run.start - 1, stop=run.stop - 1) for run in runs[1:])
    offset = np.sum([numbers(node, scope) for node in terms.offsets], axis=0) if terms.offsets else None
    grouped = [_group(group, scope) for group in terms.groups] if groups else []
    _check_effects_differ(terms.groups, [term for term, _ in grouped])
    layout = Layout(
        formula=terms.text,
        labels=labels,
        terms=runs,
        groups=tuple(term for term, _ in grouped),
        offsets=tuple(node.text for node in terms.offsets),
        intercept=() in terms.products and not absorb_intercept,
    )
    return layout, Predictor(x, offset, tuple(rows for _, rows in grouped))


def coded_terms(products: Sequence[Product], curved: Sequence[Smooth], coder: Coder) -> list[CodedTerm]:
    """The terms of one matrix, in the order of its columns."""
    coded = [coder.code(term_name(p), [(node, coder.value(node)) for node in p]) for p in products]
    coded += [smooths.linear_part(s, coder) for s in sorted(curved, key=lambda s: s.by is not None)]
    return coded + [curve for smooth in curved for curve in smooths.curves(smooth, coder.scope)]


def _matrix(
    products: Sequence[Product], curved: Sequence[Smooth], scope: Scope
) -> tuple[Floats, tuple[str, ...], tuple[Term, ...]]:
    """The matrix, its labels and its terms. Penalised columns come last."""
    coder = Coder(scope)
    coded = coded_terms(products, curved, coder)
    ordinary = sum(term.width for term in coded if not term.penalised)
    x = np.empty((len(scope.index), _checked_width(coded, len(scope.index))), order="F")
    labels: list[str] = []
    runs = []
    for term in coded:
        start = len(labels)
        for label, arrays in term.columns():
            column = x[:, len(labels)]
            column[:] = arrays[0] if arrays else 1.0
            for array in arrays[1:]:
                column *= array
            if len(arrays) > 1:
                finite(column, label, scope)
            labels.append(label)
        if len(labels) > start:
            runs.append(Term(term.name, start, len(labels), column_names(term.variables), term.penalised))
    if scope.fitting:
        _check_labels(labels, () in products)
        check_rank(
            x[:, :ordinary],
            labels,
            scope.weights,
            intercept=() in products,
            explain=lambda columns: _empty_cell(coded, columns, coder),
        )
    return x, tuple(labels), tuple(runs)


def _checked_width(coded: Sequence[CodedTerm], rows: int) -> int:
    width = sum(term.width for term in coded)
    widest = max(coded, key=lambda term: term.width, default=None)
    if widest and (widest.width > limits.TERM_COLUMNS or width > limits.COLUMNS or rows * width > limits.CELLS):
        raise PmglmError(
            f"The design would have {rows:,} rows and {width:,} columns, {widest.width:,} of them for "
            f"{widest.name}. The limits are {limits.TERM_COLUMNS:,} columns a term, {limits.COLUMNS:,} in "
            f"all and {limits.CELLS:,} cells. Leave out a column that identifies rows, and give a factor "
            "with many levels a group term, as in (1 | g)."
        )
    return width


def _check_labels(labels: Sequence[str], intercept: bool) -> None:
    for label, count in Counter(labels if intercept else ["Intercept", *labels]).items():
        if count > 1:
            raise PmglmError(f"The label {label!r} would have two meanings. Rename the column, or remove the repeat.")


def _empty_cell(coded: Sequence[CodedTerm], columns: Sequence[int], coder: Coder) -> str | None:
    """If these redundant columns come of a combination of levels that has no rows, a message to say so."""
    weights, stop = coder.scope.weights, 0
    for term in coded:
        start, stop = stop, stop + term.width
        factors = {node.text: f for node in term.variables if isinstance(f := coder.values.get(node), Factor)}
        if not factors or not any(start <= column < stop for column in columns):
            continue
        shape = [len(factor.levels) for factor in factors.values()]
        cells = np.ravel_multi_index([factor.codes for factor in factors.values()], shape)
        counts = np.bincount(cells, weights, np.prod(shape)).tolist()
        names = itertools.product(*([f"{name}[{level}]" for level in f.levels] for name, f in factors.items()))
        if empty := [":".join(name) for name, count in zip(names, counts, strict=True) if not count]:
            return (
                f"The term {term.name} has an empty cell: no rows{'' if weights is None else ' with weight'} "
                f"have {listing(empty, 5)}, so its coefficients cannot all be estimated. Merge levels, drop "
                f"the term, or make it a group term, as in (1 | {':'.join(factors)})."
            )
    return None


def _group(group: Group, scope: Scope) -> tuple[GroupTerm, GroupRows]:
    name, factor = term_name(group.factor), _grouping_factor(group.factor, scope)
    if len(factor.levels) < 2:
        raise PmglmError(
            f"The grouping factor {name} has one level, {factor.levels[0]!r}, so there is no variation "
            "between groups to learn. Remove its group term."
        )
    x, labels, runs = _matrix(group.effects, (), scope)
    if group.correlated and len(labels) > limits.CORRELATED_EFFECTS:
        raise PmglmError(
            f"The group term for {name} has {len(labels)} correlated effects and the limit is "
            f"{limits.CORRELATED_EFFECTS}. Write || in place of | to make them independent."
        )
    effects = tuple("1" if label == "Intercept" else label for label in labels)
    if group.correlated and "1" in effects:
        origins = scope.learn(f"origins of {effects} by {name}", lambda: _origins(x, scope.weights))
        x -= origins
        moved = [f"{label}={origin:.15g}" for label, origin in zip(labels, origins, strict=True) if origin]
        effects = (f"1 at {' and '.join(moved)}", *effects[1:]) if moved else effects
    term = GroupTerm(name, effects, factor.levels, group.correlated, column_names(group.factor), runs)
    return term, GroupRows(factor.codes, x, factor.unseen)


def _origins(x: Floats, weights: Floats | None) -> list[float]:
    """Where to take the groups' intercepts: at 0 or, for a column far from 0 such as a year, at a round mean.

    The likelihood is the same either way. But an intercept that is extrapolated far is almost perfectly
    correlated with the slope, and the prior on that correlation would then flatten the slopes.
    """
    origins = []
    for column in x.T:
        mean = np.average(column, weights=weights)
        sd = np.sqrt(np.average((column - mean) ** 2, weights=weights))
        used = column if weights is None else column[weights > 0]
        far = np.ptp(used) > 0 and max(used.min(), -used.max()) > _FAR * sd
        origins.append(round(float(mean), -int(np.floor(np.log10(sd)))) if far else 0.0)
    return origins


def _grouping_factor(product: Product, scope: Scope) -> Factor:
    """One factor, or the combinations of several that occur."""
    parts = [as_factor(node, scope, allow_unseen=True) for node in product]
    for node, part in zip(product, parts, strict=True):
        if scope.fitting and part.order == "numbers" and not node.calls(*FACTOR_FUNCTIONS):
            _check_discrete(node, part)
    if len(parts) == 1:
        return parts[0]
    # Quotes keep ("a:b", "c") apart from ("a", "b:c").
    first, *others = ([repr(s) if ":" in s else s for s in part.levels + part.unseen] for part in parts)
    codes, names = parts[0].codes, first
    for part, levels in zip(parts[1:], others, strict=True):
        pairs = from_numbers(codes * len(levels) + part.codes)
        cells = (divmod(int(pair), len(levels)) for pair in pairs.levels)
        codes, names = pairs.codes, [f"{names[outer]}:{levels[inner]}" for outer, inner in cells]
    known = scope.learn(f"levels of {':'.join(node.key for node in product)}", lambda: names)
    return Factor(codes, tuple(names), "declared").recoded(known)


def _check_discrete(node: Node, factor: Factor) -> None:
    if fractions := [level for level in factor.levels if "." in level or "e-" in level]:
        name = quoted(node.value) if node.kind == "name" else node.text
        raise PmglmError(
            f"{name} is continuous ({listing(fractions, 3)}), so it cannot be a grouping factor. The factor "
            f"goes after the bar, as in (x | g). If each value is a group, write (1 | C({name}))."
        )


def _check_effects_differ(groups: Sequence[Group], terms: Sequence[GroupTerm]) -> None:
    seen = set()
    for group, term in zip(groups, terms, strict=False):
        for effect in ("1" if label.startswith("1 at ") else label for label in term.effects):
            if (key := (frozenset(group.factor), effect)) in seen:
                raise PmglmError(
                    f"The effect ({effect} | {term.factor}) is given twice. A group term has an intercept "
                    f"unless it starts with 0, so write (1 | {term.factor}) + (0 + x | {term.factor})."
                )
            seen.add(key)
