"""The algebra of terms: what `a*b`, `a/b`, `(a + b)**2`, `.` and `(x | g)` stand for."""

from collections.abc import Iterable, Mapping, Sequence

from pmglm.errors import PmglmError
from pmglm.formula import limits
from pmglm.formula.syntax import Node, make_node

type Product = tuple[Node, ...]
"""A term, as the variables that it multiplies. The intercept is the empty product."""

type _Terms = dict[frozenset[Node], Product]  # keyed so that a:b and b:a are one term

_BARS = ("|", "||")


def term_name(product: Product) -> str:
    return ":".join(node.text for node in product) or "Intercept"


def column_names(nodes: Iterable[Node]) -> tuple[str, ...]:
    """The table's columns that these expressions read, in order of appearance."""
    return tuple(dict.fromkeys(part.value for node in nodes for part in node.walk() if part.kind == "name"))


class Algebra:
    """Multiplies out a formula. `ways_out` has a key for each function or bar that must stand as a term of its own."""

    def __init__(self, dot: Sequence[str], ways_out: Mapping[str, str]) -> None:
        self.dot, self.ways_out = dot, ways_out
        self.met: list[Node] = []  # the nodes that stand alone: a call once, and a bar as often as it is written

    def products(self, node: Node, intercept: bool = False) -> tuple[Product, ...]:
        """The terms of a sum, by degree and then as written. With `intercept`, it starts with one."""
        terms: _Terms = {frozenset(): ()} if intercept else self.terms(node)
        if intercept:
            self.add(terms, node)
        return tuple(sorted(terms.values(), key=len))

    def stands_alone(self, node: Node) -> bool:
        return node.kind in ("call", *_BARS) and node.head in self.ways_out

    def require_plain(self, products: Iterable[Product], place: str) -> None:
        """Refuse if any of these products holds a node that must stand alone."""
        for node in (node for product in products for node in product if self.stands_alone(node)):
            raise PmglmError(f"{node.text} cannot be {place}. Add it as a term of its own{self.ways_out[node.head]}.")

    def add(self, terms: _Terms, node: Node) -> None:
        """Apply a sum to `terms`, from left to right."""
        if node.kind == "+":
            for part in node.args:
                self.add(terms, part)
        elif _is_zero(node):
            terms.pop(frozenset(), None)
        elif node.kind == "-" and _is_zero(node.args[0]):
            terms[frozenset()] = ()
        elif node.kind == "-":
            removed = self.terms(node.args[0])
            self.require_plain(removed.values(), "subtracted")
            for key in removed:
                terms.pop(key, None)
        else:
            for key, product in self.terms(node).items():
                terms.setdefault(key, product)
            _check_count(len(terms))

    def terms(self, node: Node) -> _Terms:
        match node.kind:
            case "name" | "call" | "level" | "|" | "||":
                if self.stands_alone(node) and (node.kind in _BARS or node not in self.met):
                    self.met.append(node)
                return {frozenset([node]): (node,)}
            case ".":
                columns = [make_node("name", name, (), name) for name in self.dot]
                return {frozenset([column]): (column,) for column in columns}
            case "literal" if node.text == "1":
                return {frozenset(): ()}
            case "literal":
                raise PmglmError(
                    f"{node.text} cannot be a term here. Arithmetic goes inside I(), as in I(x / 2), and a "
                    f"column of that name goes in backticks: `{node.value}`."
                )
            case "+" | "-":
                return self.bracket(node)
            case "**":
                return self.power(node)
            case ":" | "%in%" | "*" | "/":
                return self.crossing(node)
        raise PmglmError(f"{node.text} is not a term. To compute it, write I({node.text}).")

    def bracket(self, node: Node) -> _Terms:
        """A sum that is an operand. What it subtracts must be in it, or arithmetic was probably meant."""
        terms: _Terms = {}
        for part in node.args if node.kind == "+" else [node]:
            before = len(terms)
            self.add(terms, part)
            if (part.kind == "-" or _is_zero(part)) and len(terms) == before:
                raise PmglmError(
                    f"In ({node.text}), {part.text} removes nothing. Move it out of the brackets, or for "
                    f"arithmetic write I({node.text})."
                )
        return terms

    def crossing(self, node: Node) -> _Terms:
        left, right = (self.terms(arg) for arg in node.args)
        if node.kind == "/":
            whole = tuple(dict.fromkeys(variable for product in left.values() for variable in product))
            return _union(left, self.interact({frozenset(whole): whole}, right))
        both = self.interact(left, right)
        return _union(left, right, both) if node.kind == "*" else both

    def power(self, node: Node) -> _Terms:
        base, order = self.terms(node.args[0]), node.args[1].value
        if len(base) < 2:
            raise PmglmError(
                f"In a formula, {node.text} crosses a term with itself, which changes nothing. "
                f"For the power, write I({node.text})."
            )
        if type(order) is not int or node.args[1].kind != "literal" or order < 1:
            raise PmglmError(f"In {node.text} the order must be 1, 2, 3... For a power write I({node.text}).")
        terms, newest = base, base
        for _ in range(min(order, len(base)) - 1):
            newest = {key: product for key, product in self.interact(newest, base).items() if key not in terms}
            terms = _union(terms, newest)
        return terms

    def interact(self, left: _Terms, right: _Terms) -> _Terms:
        self.require_plain([*left.values(), *right.values()], "part of an interaction")
        terms: _Terms = {}
        for first_key, first in left.items():
            for second_key, second in right.items():
                if (key := first_key | second_key) not in terms:
                    terms[key] = tuple(dict.fromkeys(first + second))
                    if len(key) > limits.INTERACTION_ORDER:
                        raise PmglmError(
                            f"{term_name(terms[key])} multiplies {len(key)} variables and the limit is "
                            f"{limits.INTERACTION_ORDER}. Use a lower order, as in (a + b + c)**2."
                        )
            _check_count(len(terms))
        return terms


def _union(*parts: _Terms) -> _Terms:
    terms: _Terms = {}
    for part in parts:
        terms |= {key: product for key, product in part.items() if key not in terms}
    _check_count(len(terms))
    return terms


def _is_zero(node: Node) -> bool:
    return node.kind == "literal" and node.text == "0"


def _check_count(count: int) -> None:
    if count > limits.TERMS:
        raise PmglmError(
            f"The formula expands to more than {limits.TERMS:,} terms, which is the limit. "
            "Use fewer variables or interactions of a lower order."
        )
