"""All the formulas of a model, parsed, and their evaluation on one set of rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmglm.design.layouts import MAIN, SPECIFIC, Layout, Matrices, Predictor
from pmglm.design.predictors import Side
from pmglm.design.readings import Readings
from pmglm.design.responses import Outcome, counts, functions
from pmglm.design.responses.precision import MEANINGS, Precision
from pmglm.design.scale import Scale
from pmglm.design.uncertain import measurements
from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.formula.algebra import column_names
from pmglm.formula.expressions import FACTOR_FUNCTIONS
from pmglm.formula.relations import Relation
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node, bind, constants, make_node, parse
from pmglm.terms import registry
from pmglm.terms.measurements import Measurement


@dataclass(frozen=True)
class Plan:
    outcome: Outcome
    sides: Mapping[str, Side]
    weights: Node | None
    absorb_intercept: bool
    mentioned: tuple[str, ...]  # every column that is written, even to be removed
    dot: tuple[str, ...]  # the columns that `.` could stand for; empty if no formula has one
    uncertain: Mapping[str, Measurement]  # each is also the key of a side, which is its own model's
    relations: Mapping[str, Relation]  # by the keys of `matrices=`

    def variables(self) -> Iterator[tuple[Node, str]]:
        """Every expression that is read, with its role: response, predictor, auxiliary, group or weight."""
        for node in (*self.outcome.always_read(), *self.outcome.optional()):
            yield node, "response"
        for key, side in self.sides.items():
            for node, role in (pair for term in side.terms for pair in term.reads()):
                only_informs = key in self.uncertain and role == "predictor" and node.value not in self.uncertain
                yield node, "auxiliary" if only_informs else role
        if self.weights:
            yield self.weights, "weight"

    def optional_columns(self) -> set[str]:
        """The columns that serve only a part of the response that some rows may lack."""
        optional = self.outcome.optional()
        others = column_names(node for node, _ in self.variables() if not any(node is one for one in optional))
        return set(column_names(optional)) - set(others)

    def may_lack(self) -> dict[str, set[str]]:
        """The columns that may be missing, each with the uncertain predictors that must then be missing too."""
        found = {name: {name} for name in self.uncertain}
        errors = [term.measurement.error for side in self.sides.values() for term in side.terms if term.measurement]
        others = column_names(node for node, _ in self.variables() if not any(node is error for error in errors))
        for each in self.uncertain.values():
            for name in set(each.error_columns) - set(others):
                found.setdefault(name, set()).add(each.column)
        return found

    def _reads(self, key: str) -> tuple[str, ...]:
        return column_names(
            node for term in self.sides[key].terms for node, role in term.reads() if role != "auxiliary"
        )

    def _with_readings(self, layouts: Mapping[str, Layout], predictors: dict[str, Predictor], scope: Scope) -> None:
        models = {name: predictors[name] for name in self.uncertain if name in predictors}
        readings = Readings.of(list(self.uncertain.values()), models, scope)
        read = dict.fromkeys(name for key in self.uncertain if key in self.sides for name in self._reads(key))
        if absent := [repr(name) for name in read if name not in scope.columns]:
            way_out = f"To predict it, give {listing(absent)} on every row."
            scope.refuse(readings.uncertain, f"The true {' or '.join(self.uncertain)} is not known", way_out)
        for key in predictors.keys() - self.uncertain.keys():
            predictors[key] = replace(predictors[key], readings=readings if layouts[key].uncertain else None)

    def run(self, scope: Scope, *, predictors_only: bool = False) -> tuple[dict[str, Layout], Matrices]:
        layouts, predictors = {}, {}
        scope.response_functions, scope.relations = functions(), self.relations
        scope.term_functions = tuple(word for kind in registry.KINDS for word in kind.syntax if word.isidentifier())
        with np.errstate(all="ignore"):  # what is not finite is refused by name
            if self.weights and self.weights.value in scope.columns and not predictors_only:
                scope.weights = counts(self.weights, "weights are frequencies, so they", scope, MEANINGS)
                if scope.fitting and not scope.weights.any():
                    raise PmglmError(f"The weights in {self.weights.text!r} are all 0, which leaves no data.")
            if scope.copies is not None:
                scope.weights = scope.copies * (1.0 if scope.weights is None else scope.weights)
            left = (self.outcome.read_staying if predictors_only else self.outcome.read)(scope)
            for key, side in self.sides.items():
                if key not in self.uncertain or set(self._reads(key)) <= set(scope.columns):
                    layouts[key], predictors[key] = side.evaluate(scope)
            if self.uncertain:
                self._with_readings(layouts, predictors, scope)
        matrices = Matrices(scope.index, left, predictors, scope.weights)
        freeze(matrices)
        return layouts, matrices


def make_plan(
    formula: str,
    formulas: Mapping[str, str],
    weights: str | None,
    absorb_intercept: bool,
    columns: Sequence[str],
    precision: str | None,
    relations: Mapping[str, Relation],
) -> Plan:
    """Parse a model's formulas. `columns` are those from which `.` may choose."""
    left, *main = parse(formula)
    if left is None:
        raise PmglmError(f"The formula {formula!r} has no response. Write it as 'y ~ x'.")
    weight, precise = _named_column("weights", weights), _named_column("precision", precision)
    rights: dict[str, Any] = {MAIN: main}
    for key, text in formulas.items():
        target, *rights[key] = parse(text)
        if target is not None and target.text != key:
            raise PmglmError(f"The formula for {key!r} takes no response. Write '~ {rights[key][1]}'.")
    fixed = [node for node in (left, weight, precise) if node]
    trees = [right for right, _ in rights.values()]
    taken = column_names(fixed)
    has_dot = any(node.kind == "." for tree in trees for node in tree.walk())
    dot = tuple(name for name in columns if name not in taken) if has_dot else ()

    def parsed(key: str, absorbed: bool) -> Side:
        return Side.parse(rights[key][0], rights[key][1], [name for name in dot if name != key], absorbed)

    sides = {key: parsed(key, False) for key in rights}
    uncertain = measurements(sides, fixed)
    sides = _split(sides | {key: parsed(key, True) for key in rights if absorb_intercept and key not in uncertain})
    outcome = Outcome.parse(left)
    if precise:
        outcome = replace(outcome, parts=(*outcome.parts, Precision(precise)))
    own = [node for side in sides.values() for term in side.terms for node in term.own_names]
    names = (node for tree in (*fixed, *trees) for node in tree.walk() if node.kind == "name")
    written = column_names(node for node in names if not any(node is word for word in own))
    mentioned = tuple(name for name in written if name not in relations)
    plan = Plan(outcome, sides, weight, absorb_intercept, mentioned, dot, uncertain, relations)
    _check_response(plan)
    _check_relations(plan)
    return plan


def _split(sides: Mapping[str, Side]) -> dict[str, Side]:
    """With a side of their own for the `cs` terms. Beside cutpoints, any other formula is that of a scale."""
    found = {}
    for key, side in sides.items():
        common, specific = side.split()
        scale = Scale(key, sides[MAIN].is_plain) if side.absorbed and key != MAIN else None
        found[key] = replace(common, scale=scale)
        if specific and not (side.absorbed and key == MAIN):
            raise PmglmError(
                "cs() gives each cutpoint a coefficient, so it belongs in the main formula of family='ordinal'. "
                f"In {side.text!r}, write the term without it."
            )
        found |= {SPECIFIC: specific} if specific else {}
    return found


def still_named(relations: Mapping[str, Relation], formulas: Iterable[str]) -> dict[str, Relation]:
    """The matrices whose names these formulas hold."""
    words = {node.value for text in formulas for node in parse(text)[1].walk() if isinstance(node.value, str)}
    return {name: relation for name, relation in relations.items() if name in words}


def _check_relations(plan: Plan) -> None:
    named = [name for side in plan.sides.values() for term in side.terms for name in term.relations]
    for name in (name for name in named if name not in plan.relations):
        raise PmglmError(
            f"The formula names the matrix {name}. Pass it as matrices={{{name!r}: frame}}."
            + did_you_mean(name, plan.relations)
        )
    for name in plan.relations.keys() - named:
        raise PmglmError(
            f"No term names the matrix {name}. Write (1 | gr(g, cov={name})) or car(area, {name}), or leave it out."
        )
    for name in plan.relations.keys() & column_names(node for node, _ in plan.variables()):
        raise PmglmError(f"The formula uses {name} both as a matrix and as a column. Give the matrix another name.")


def _named_column(argument: str, name: str | None) -> Node | None:
    if not isinstance(name, str | None):
        raise PmglmError(
            f"{argument} must be the name of a column. Add the {argument} to the table and name the column."
        )
    return None if name is None else make_node("name", name, (), name)


def _check_response(plan: Plan) -> None:
    names = column_names([plan.outcome.value])
    if not names:
        raise PmglmError(f"The response {plan.outcome.value.text} reads no column. Name one before the ~.")
    right = column_names(node for node, role in plan.variables() if role in ("predictor", "auxiliary", "group"))
    if len(names) == 1 and names[0] in right:
        raise PmglmError(f"{names[0]!r} is the response, so it cannot predict itself. Remove it after the ~.")


def uses(node: Node, how: str) -> Iterator[tuple[str, str]]:
    """An expression's columns, and how each is read.

    That is `how` if it is bare, "declared" in C(), "named" where it is compared with a level, and else "plain".
    """
    if node.kind == "name":
        yield node.value, how
    elif compared := named_levels(node):
        yield compared[0], "named"
    else:
        for position, arg in enumerate(node.args):
            yield from uses(arg, "declared" if position == 0 and node.calls(*FACTOR_FUNCTIONS) else "plain")


def named_levels(node: Node) -> tuple[str, list[str]] | None:
    """The column and the levels of g['a'], g == 'a', g != 'a', g %in% c('a', 'b') or binary(g, 'a')."""
    if node.kind == "level":
        column, values = node.args[0], [node.value]
    elif node.kind == "%in%":
        column, values = node.args[0], constants(node.args[1])
    elif node.kind in ("==", "!=") or (node.calls("binary") and len(node.args) == 2):
        pair = bind(node, "x", "success") if node.kind == "call" else node.args
        column, other = sorted(pair, key=lambda arg: arg.kind == "literal")
        values = [other.value] if other.kind == "literal" else []
    else:
        return None
    levels = [value for value in values if isinstance(value, str)]
    return (column.value, levels) if column.kind == "name" and levels else None


def freeze(matrices: Matrices) -> None:
    """Make every array read-only."""
    records: list[Any] = [matrices, matrices.response, *matrices.predictors.values()]
    records += [rows for part in matrices.predictors.values() for rows in part.lookups]
    for column in matrices.response.columns.values():
        column.setflags(write=False)
    for record in records:
        for value in vars(record).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
