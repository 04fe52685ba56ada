"""From the text of a formula to a tree of `Node`s. Nothing here evaluates anything.

The grammar is that of formulae's parser, with a wider set of tokens, lists, and Python's precedence
for powers.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.token import Token

from pmglm.errors import PmglmError, did_you_mean, listing
from pmglm.formula import limits

_TOKEN = re.compile(
    r"""(?P<SPACE>\s+)
      | (?P<NUMBER>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<IDENTIFIER>[^\W\d][\w.\u0300-\u036f]*|`[^`]+`)
      | (?P<STRING>"[^"]*"|'[^']*')
      | (?P<SYMBOL>%in%|%%|\*\*|//|\|\||[=!<>]=|[-+*/%^:|&!=<>~.,()\[\]{}])""",
    re.VERBOSE,
)
# A token's kind sets its precedence in formulae's grammar; its text says what it does.
_SYMBOLS = {
    symbol: kind
    for kind, symbols in {
        "PLUS": "+", "MINUS": "-", "STAR": "*", "SLASH": "/ // % %%", "STAR_STAR": "** ^",
        "COLON": ": %in%", "PIPE": "| ||", "AND": "&", "BANG": "!", "LESS": "< <= > >= == !=",
        "EQUAL": "=", "TILDE": "~", "PERIOD": ".", "COMMA": ",", "LEFT_PAREN": "(", "RIGHT_PAREN": ")",
        "LEFT_BRACKET": "[", "RIGHT_BRACKET": "]", "LEFT_BRACE": "{", "RIGHT_BRACE": "}",
    }.items()
    for symbol in symbols.split()
}  # fmt: skip
_LITERALS = {"True": True, "TRUE": True, "False": False, "FALSE": False, "np.pi": math.pi}
_SYNONYMS = {"^": "**", "%%": "%"}


@dataclass(frozen=True)
class Node:
    """A piece of a formula. Two nodes are equal when they differ only in spaces and idle brackets."""

    # "name", "literal", "call", "keyword", "level" (as in y['yes']), "." or an operator. A sum of any
    # length is one "+", in which what is subtracted stands under a "-" with one argument.
    kind: str = field(compare=False)
    value: Any = field(compare=False)  # the column's, function's or keyword's name; the literal; the level
    args: tuple["Node", ...] = field(compare=False)
    text: str = field(compare=False)  # as typed
    key: str

    @property
    def head(self) -> str:
        """A call's function, or any other node's kind."""
        return self.value if self.kind == "call" else self.kind

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def walk(self) -> Iterator["Node"]:
        yield self
        for arg in self.args:
            yield from arg.walk()


def make_node(kind: str, value: Any, args: tuple[Node, ...], text: str) -> Node:
    head = f"`{value}`" if kind == "name" else repr(value) if kind == "literal" else f"{kind} {value or ''}"
    return Node(kind, value, args, text, f"{head}({','.join(arg.key for arg in args)})" if args else head)


def parse(formula: str) -> tuple[Node | None, Node, str]:
    """The left-hand side, if there is one; the right-hand side; and the latter's text."""
    if not isinstance(formula, str):
        raise PmglmError(f"A formula must be a string such as 'y ~ x', not {type(formula).__name__}.")
    if len(formula) > limits.FORMULA_LENGTH:
        raise PmglmError(
            f"The formula has {len(formula):,} characters and the limit is {limits.FORMULA_LENGTH:,}. "
            "Write `y ~ .` to use every column."
        )
    parser = _Parser(formula)
    try:
        return parser.sides()
    except ParseError:
        hint = "Look for an unclosed bracket or a missing term."
        raise _unreadable(formula, parser.starts[parser.current], hint) from None
    except RecursionError:
        raise _too_deep() from None


def bind(call: Node, *names: str, required: int = 1) -> list[Any]:
    """A call's arguments in the order of `names`, each a Node, or None where it was left out."""
    usage = f"Write {call.value}({', '.join(names[:required])})" + (
        f", with {listing(names[required:])} if needed." if names[required:] else "."
    )
    positional = [arg for arg in call.args if arg.kind != "keyword"]
    bound = dict(zip(names, positional, strict=False))
    if len(positional) > len(names):
        raise PmglmError(f"{call.text} has too many arguments. {usage}")
    for arg in call.args:
        if arg.kind == "keyword":
            if arg.value in bound:
                raise PmglmError(f"{call.text} gives {arg.value!r} twice. {usage}")
            if arg.value not in names:
                hint = did_you_mean(arg.value, names)
                raise PmglmError(f"{call.text} takes no argument {arg.value!r}.{hint} {usage}")
            bound[arg.value] = arg.args[0]
    if any(name not in bound for name in names[:required]):
        raise PmglmError(f"{call.text} lacks an argument. {usage}")
    return [bound.get(name) for name in names]


def constant(node: Node) -> Any:
    """The value of a number, a quoted string, True or False."""
    if node.kind == "-" and not isinstance(value := constant(node.args[0]), str):
        return -value
    if node.kind != "literal":
        raise PmglmError(f"{node.text} must be a plain number, or text in quotes.")
    return node.value


def constants(node: Node) -> list[Any]:
    """The values of `[1, 2]` or `c(1, 2)`; a lone constant is a list of one."""
    return [constant(arg) for arg in (node.args if node.calls("c") else [node])]


def whole_number(node: Node, call: Node, least: int, most: int = limits.BASIS_SIZE) -> int:
    if node.kind != "literal" or node.value not in range(least, most + 1):
        raise PmglmError(f"In {call.text}, {node.text} must be a whole number from {least} to {most}.")
    return int(node.value)


class _Parser(Parser):
    def __init__(self, formula: str) -> None:
        self.formula = formula
        tokens, self.starts = _scan(formula)
        super().__init__(tokens)

    def sides(self) -> tuple[Node | None, Node, str]:
        left = None
        if not self.match("TILDE") and any(token.kind == "TILDE" for token in self.tokens):
            left = self.node(self.random_effect())
            self.expect("TILDE")
        start = self.starts[self.current]
        right = self.node(self.addition())
        self.expect("EOF")
        return left, right, self.formula[start:].strip()

    def expect(self, kind: str) -> None:
        found = self.peek().kind
        if found != kind:
            hint = {
                "PIPE": "A group term needs its own brackets, as in x + (1 | g).",
                "LESS": "A comparison goes inside I(), as in I(x > 0).",
                "TILDE": "A formula has only one ~.",
                "RIGHT_PAREN": "This bracket was never opened.",
            }.get(found, "Join terms with +, and put a name with spaces or symbols in `backticks`.")
            raise _unreadable(self.formula, self.starts[self.current], hint)
        self.advance()

    def random_effect(self) -> Any:
        left = self.conjunction()
        while self.match("PIPE"):
            left = expr.Binary(left, self.previous(), self.conjunction())
        return left

    def conjunction(self) -> Any:
        left = self.negation()
        while self.match("AND"):
            left = expr.Binary(left, self.previous(), self.negation())
        return left

    def negation(self) -> Any:
        if self.match(["BANG", "TILDE"]):
            return expr.Unary(Token("BANG", "!"), self.negation())
        return self.comparison()

    def multiple_interaction(self) -> Any:
        """As in Python and R, -x**2 is -(x**2) and x**3**2 is x**(3**2)."""
        if self.match(["PLUS", "MINUS"]):
            return expr.Unary(self.previous(), self.multiple_interaction())
        base = self.call()
        if self.match("STAR_STAR"):
            return expr.Binary(base, self.previous(), self.multiple_interaction())
        return base

    def call(self) -> Any:
        start = self.starts[self.current]
        found = super().call()
        found.text = self.formula[start : self.starts[self.current]].strip()
        return found

    def primary(self) -> Any:
        if self.match("PERIOD"):
            return expr.Variable(self.previous())
        if self.match("LEFT_BRACKET"):
            items = [self.addition()]
            while self.match("COMMA"):
                items.append(self.addition())
            self.consume("RIGHT_BRACKET", "")
            return expr.Call(expr.Variable(Token("IDENTIFIER", "c")), items)
        if self.match("IDENTIFIER"):
            name, level = self.previous(), None
            if self.match("LEFT_BRACKET"):
                token = self.consume(["STRING", "NUMBER", "IDENTIFIER", "PYTHON_LITERAL"], "")
                level = expr.Literal(token.lexeme if token.literal is None else token.literal)
                self.consume("RIGHT_BRACKET", "")
            return expr.Variable(name, level)
        return super().primary()

    def node(self, tree: Any, depth: int = 0) -> Node:
        if depth > limits.NESTING:
            raise _too_deep()

        def below(*trees: Any) -> tuple[Node, ...]:
            return tuple(self.node(branch, depth + 1) for branch in trees)

        def spelt(node: Node, source: Any) -> str:
            return f"({node.text})" if isinstance(source, expr.Grouping) else node.text

        match tree:
            case expr.Grouping():
                return below(tree.expression)[0]
            case expr.Literal():
                return make_node("literal", tree.value, (), tree.text)
            case expr.Variable():
                name = tree.name.lexeme.strip("`")
                column = make_node("." if tree.name.kind == "PERIOD" else "name", name, (), name)
                return make_node("level", tree.level.value, (column,), tree.text) if tree.level else column
            case expr.Assign():
                (value,) = below(tree.value)
                name = tree.name.name.lexeme
                return make_node("keyword", name, (value,), f"{name}={value.text}")
            case expr.Call():
                if not isinstance(tree.callee, expr.Variable) or tree.callee.level:
                    raise PmglmError(f"In {tree.text}, an operator is missing before a bracket.")
                function = tree.callee.name.lexeme.removeprefix("np.").removeprefix("numpy.")
                args = below(*tree.args)
                if function == "C":
                    args = (*args[:1], *map(_as_contrast, args[1:]))
                return make_node("call", function, args, tree.text)
            case expr.Unary():
                (value,) = below(tree.right)
                sign = tree.operator.lexeme
                return make_node(sign, None, (value,), sign + spelt(value, tree.right))
        if tree.operator.kind not in ("PLUS", "MINUS"):
            left, right = below(tree.left, tree.right)
            symbol = tree.operator.lexeme
            gap = "" if symbol in (":", "**", "^") else " "
            text = gap.join([spelt(left, tree.left), symbol, spelt(right, tree.right)])
            return make_node(_SYNONYMS.get(symbol, symbol), None, (left, right), text)
        # A long sum leans left as deep as it is long, so it is unrolled in a loop.
        parts, texts = [], []
        while isinstance(tree, expr.Binary) and tree.operator.kind in ("PLUS", "MINUS"):
            (part,) = below(tree.right)
            texts.append(f"{tree.operator.lexeme} {spelt(part, tree.right)}")
            parts.append(make_node("-", None, (part,), texts[-1]) if tree.operator.kind == "MINUS" else part)
            tree = tree.left
        (first,) = below(tree)
        return make_node("+", None, (first, *parts[::-1]), " ".join([spelt(first, tree), *texts[::-1]]))


def _as_contrast(node: Node) -> Node:
    """In C(g, Sum), Sum is a call without its brackets, not a column."""
    if node.kind == "keyword":
        return make_node("keyword", node.value, (_as_contrast(node.args[0]),), node.text)
    if node.kind == "name":
        name = {"contr.sum": "Sum", "contr.treatment": "Treatment"}.get(node.value, node.value)
        return make_node("call", name, (), node.text)
    return node


def _scan(formula: str) -> tuple[list[Token], list[int]]:
    """The tokens, and where each starts."""
    tokens, starts, at = [], [], 0
    while at < len(formula):
        found = _TOKEN.match(formula, at)
        if found is None:
            hint = "This quote is never closed." if formula[at] in "`'\"" else "Put an odd name in `backticks`."
            raise _unreadable(formula, at, hint)
        kind, text = found.lastgroup, found.group()
        literal: Any = None
        if kind == "NUMBER":
            literal = int(text) if text.isdigit() and len(text) < 20 else float(text)
        elif kind == "STRING":
            literal = text[1:-1]
        elif kind == "SYMBOL":
            kind = _SYMBOLS[text]
        elif text in _LITERALS:
            kind, literal = "PYTHON_LITERAL", _LITERALS[text]
        if kind != "SPACE":
            tokens.append(Token(kind, text, literal))
            starts.append(at)
        at = found.end()
    return [*tokens, Token("EOF", "")], [*starts, at]


def _unreadable(formula: str, at: int, hint: str) -> PmglmError:
    start = max(at - 50, 0)
    line = re.sub(r"\s", " ", formula[start : at + 30])
    place = f"at character {at + 1}" if at < len(formula) else "at its end"
    return PmglmError(f"The formula cannot be read {place}:\n    {line}\n    {' ' * (at - start)}^\n{hint}")


def _too_deep() -> PmglmError:
    return PmglmError(f"The formula is nested more than {limits.NESTING} deep. Compute the expression as a column.")
