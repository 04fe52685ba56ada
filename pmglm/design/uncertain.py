"""The formulas of uncertain predictors: their order, their defaults, and what a model cannot do with them."""

import graphlib
from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from pmglm.design.layouts import MAIN
from pmglm.design.predictors import Side
from pmglm.errors import PmglmError, listing
from pmglm.formula.algebra import Product, column_names
from pmglm.formula.factors import quoted
from pmglm.formula.syntax import Node
from pmglm.formula.table import Table
from pmglm.terms.measurements import Measurement

_MOST = 10  # a kernel's length grows as the cube of their number


def measurements(sides: Mapping[str, Side], others: Iterable[Node]) -> dict[str, Measurement]:
    """By column, each after those that its own formula reads. `others` are the response and the weights."""
    found: dict[str, Measurement] = {}
    terms = [term for side in sides.values() for term in side.terms]
    for each in (term.measurement for term in terms if term.measurement):
        if found.setdefault(each.column, each) != each:
            raise PmglmError(
                f"{found[each.column].text} and {each.text} disagree about {each.column!r}. Write one of them in "
                "every place; me() allows missing values too."
            )
    plain = [*others, *(node for term in terms if not term.measurement for node, _ in term.reads())]
    for node in (*plain, *(each.error for each in found.values() if each.error)):
        for name in found.keys() & column_names([node]):
            raise PmglmError(
                f"{name!r} is uncertain, by {found[name].text}, so it cannot also be read as it is, in {node.text}. "
                f"Write {found[name].text} as a term of its own wherever it is needed, or fit several imputed tables."
            )
    if MAIN in found:
        raise PmglmError(f"An uncertain predictor cannot be called {MAIN!r}, as the main parameter is. Rename it.")
    if len(found) > _MOST:
        raise PmglmError(
            f"{len(found)} predictors are uncertain, and the limit is {_MOST}. Fit several imputed tables."
        )
    try:
        return {name: found[name] for name in graphlib.TopologicalSorter(_parents(sides, found)).static_order()}
    except graphlib.CycleError as error:
        raise PmglmError(
            f"The formulas of {listing(map(repr, dict.fromkeys(error.args[1])))} go round in a circle. Let each read "
            "only those before it, as in {'a': '~ w', 'b': '~ w + mi(a)'}."
        ) from None


def _parents(sides: Mapping[str, Side], names: Iterable[str]) -> dict[str, list[str]]:
    """The uncertain predictors that each one's formula reads."""
    terms = {name: sides[name].terms if name in sides else () for name in names}
    return {name: [term.measurement.column for term in own if term.measurement] for name, own in terms.items()}


def default_formulas(sides: Mapping[str, Side], found: Mapping[str, Measurement], table: Table) -> dict[str, str]:
    """For each that has no formula: the model's other predictors, with every uncertain one that does not rest on it."""
    parents, formulas = _parents(sides, found), {}
    shared = list(_others([side for key, side in sides.items() if key not in found], table)) if found else []

    def rests(name: str, on: str) -> bool:
        return name == on or any(rests(parent, on) for parent in parents[name])

    for name in (name for name in reversed(list(found)) if name not in sides):
        parents[name] = [other for other in found if not rests(other, name)]
        formulas[name] = "~ " + (" + ".join([*(found[other].text for other in parents[name]), *shared]) or "1")
    return formulas


def _others(sides: list[Side], table: Table) -> Iterator[str]:
    """The main formula's plain terms, each further expression that brings a new column, and an intercept for each
    grouping factor. What is constant, or differs on every row as a factor, tells nothing."""

    def count(names: tuple[str, ...]) -> int:
        return len(pd.DataFrame({name: table.column(name).array for name in names}).dropna().drop_duplicates())

    terms = [term for side in sides for term in side.terms if not term.measurement]
    products = [term.plain for term in sides[0].terms if term.plain]
    for node in (node for term in terms for node in term.covariates()):
        names = column_names([node])
        if set(names) - set(column_names(node for product in products for node in product)) and count(names) > 1:
            products.append((node,))
    yield from map(_written, products)
    factors = {frozenset(term.grouping): term.grouping for term in terms if term.grouping}
    yield from (
        f"(1 | {_written(factor)})" for factor in factors.values() if count(column_names(factor)) < len(table.index)
    )


def _written(product: Product) -> str:
    return ":".join(
        quoted(node.value)
        if node.kind == "name"
        else node.text
        if node.kind in ("call", "level")
        else f"I({node.text})"
        for node in product
    )
