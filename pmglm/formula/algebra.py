"""The algebra of terms: what `a*b`, `a/b`, `(a + b)**2`, `.` and `(x | g)` stand for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pmglm.errors import PmglmError
from pmglm.formula import limits
from pmglm.formula.syntax import Node, bind, make_node

type Product = tuple[Node, ...]
"""A term, as the variables that it multiplies. The intercept is the empty product."""

type _Terms = dict[frozenset[Node], Product]  # keyed so that a:b and b:a are one term

_BARS = ("|", "||")


@dataclass(frozen=True)
class Group:
    effects: tuple[Product, ...]
    factor: Product
    correlated: bool


@dataclass(frozen=True)
class Smooth:
    call: Node
    x: Node
    k: Node | None
    by: Node | None


@dataclass(frozen=True)
class Terms:
    """A right-hand side, multiplied out."""

    text: str
    products: tuple[Product, ...]  # by degree, then as written
    smooths: tuple[Smooth, ...]
    offsets: tuple[Node, ...]
    groups: tuple[Group, ...]

    def common_variables(self) -> list[Node]:
        """The expressions that are read outside group terms."""
        variables = [node for product in self.products for node in product]
        return [*variables, *(smooth.x for smooth in self.smooths), *self.offsets]


def term_name(product: Product) -> str:
    return ":".join(node.text for node in product) or "Intercept"


def column_names(nodes: Iterable[Node]) -> tuple[str, ...]:
    """The table's columns that these expressions read, in order of appearance."""
    return tuple(dict.fromkeys(part.value for node in nodes for part in node.walk() if part.kind == "name"))


def expand(right: Node, text: str, dot: Sequence[str], *, force_intercept: bool = False) -> Terms:
    """Multiply out a right-hand side. `.` stands for those of `dot` that are not its offsets or groups."""
    taken = column_names(
        node.args[-1] for node in right.walk() if node.args and (node.kind in _BARS or node.calls("offset"))
    )
    algebra = _Algebra([name for name in dot if name not in taken])
    terms = algebra.with_intercept(right)
    if force_intercept:
        terms[frozenset()] = ()
    smooths, offsets, groups = [], [], []
    for key, product in list(terms.items()):
        if len(product) == 1 and _stands_alone(node := product[0]):
            del terms[key]
            if node.calls("offset"):
                offsets.append(bind(node, "x")[0])
            elif node.calls("s"):
                smooths.append(_smooth(node))
    for node in algebra.bars:
        effects = _by_degree(algebra.with_intercept(node.args[0]))
        factors = _by_degree(algebra.terms(node.args[1]))
        if not effects or not factors or () in factors:
            raise PmglmError(f"({node.text}) needs an effect and a grouping factor, as in (1 | g).")
        _refuse_specials([*effects, *factors], f"inside ({node.text})")
        groups += [Group(effects, factor, node.kind == "|") for factor in factors]
    for smooth in smooths:
        if smooth.by is not None:  # the curves are centred, so their heights need a term
            terms.setdefault(frozenset([smooth.by]), (smooth.by,))
    return Terms(text, _by_degree(terms), tuple(smooths), tuple(offsets), tuple(groups))


def _smooth(call: Node) -> Smooth:
    smooth = Smooth(call, *bind(call, "x", "k", "by"))
    if smooth.k is not None and smooth.k.kind == "name":
        x, other = smooth.x.text, smooth.k.text
        raise PmglmError(
            f"In {call.text}, a smooth has one variable and k is a number. "
            f"Write s({x}) + s({other}), s({x}, by={other}) or s({x}, k=10)."
        )
    return smooth


class _Algebra:
    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = dot
        self.bars: tuple[Node, ...] = ()  # every group term met, repeats too

    def with_intercept(self, node: Node) -> _Terms:
        terms: _Terms = {frozenset(): ()}
        self.add(terms, node)
        return terms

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
            _refuse_specials(removed.values(), "subtracted")
            for key in removed:
                terms.pop(key, None)
        else:
            for key, product in self.terms(node).items():
                terms.setdefault(key, product)
            _check_count(len(terms))

    def terms(self, node: Node) -> _Terms:
        match node.kind:
            case "name" | "call" | "level":
                return {frozenset([node]): (node,)}
            case "|" | "||":
                self.bars += (node,)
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
            return _union(left, _interact({frozenset(whole): whole}, right))
        both = _interact(left, right)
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
            newest = {key: product for key, product in _interact(newest, base).items() if key not in terms}
            terms = _union(terms, newest)
        return terms


def _interact(left: _Terms, right: _Terms) -> _Terms:
    _refuse_specials([*left.values(), *right.values()], "part of an interaction")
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


def _by_degree(terms: _Terms) -> tuple[Product, ...]:
    return tuple(sorted(terms.values(), key=len))


def _is_zero(node: Node) -> bool:
    return node.kind == "literal" and node.text == "0"


def _stands_alone(node: Node) -> bool:
    return node.kind in _BARS or node.calls("offset", "s")


def _refuse_specials(products: Iterable[Product], place: str) -> None:
    for node in (node for product in products for node in product if _stands_alone(node)):
        way_out = {
            "s": "; for a curve per level write s(x, by=g)",
            "offset": "; for the opposite sign write + offset(-x)",
        }.get(node.value, "")
        raise PmglmError(f"{node.text} cannot be {place}. Add it as a term of its own{way_out}.")


def _check_count(count: int) -> None:
    if count > limits.TERMS:
        raise PmglmError(
            f"The formula expands to more than {limits.TERMS:,} terms, which is the limit. "
            "Use fewer variables or interactions of a lower order."
        )
