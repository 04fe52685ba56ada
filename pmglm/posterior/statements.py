"""Expressions and statements of coefficients, such as "a > 2 * b", worked out draw by draw. The text is never run."""

import ast
import re
from collections.abc import Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from pmglm.arrays import Bools, Floats
from pmglm.errors import PmglmError, did_you_mean, listing, warn

LONGEST = 1000

_ARITHMETIC = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
}  # fmt: skip
_COMPARISONS = {ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal}
_FUNCTIONS = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "expit": special.expit,
    "logit": special.logit,
}
_SPELLINGS = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "^": "**"}
_TOKEN = re.compile(
    rf"\s+|(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(and|or|not)\b|({'|'.join(_FUNCTIONS)})(?=\s*\()|&&?|\|\|?|[-+*/^()<>=!]"
)
_WORD = re.compile(r"([^\s<>=+*/()\[-]|\[[^\]]*\]?|\([^)]*\)?)+|.")
_JOINED = re.compile(r"[\w.:\[]")  # after one of these, a label would be only the start of a longer name
_HOW = 'Write a statement such as "a > 0", "a - b > 0.5" or "0 < a < b and exp(c) > 1.1".'


def _squeezed(text: str) -> str:
    return re.sub(r"[\s`]", "", text)


def _translated(statement: str, by_label: Mapping[str, Floats]) -> tuple[str, dict[str, str]]:
    """The statement with a plain name for each label, the longest first; and the labels by those names."""
    loose: dict[str, list[str]] = {}
    for label in by_label:
        loose.setdefault(_squeezed(label), []).append(label)

    def label_at(start: int) -> tuple[str, int] | None:
        for stop in range(len(statement), start, -1):
            text = statement[start:stop]
            if not text[-1].isspace() and not _JOINED.match(statement, stop) and not text[0].isspace():
                matches = [text] if text in by_label else loose.get(_squeezed(text), [])
                if len(matches) == 1 and not text.count("`") % 2:
                    return matches[0], stop
        return None

    pieces: list[str] = []
    labels, position = {}, 0
    while position < len(statement):
        if found := label_at(position):
            labels[name := f"v{len(pieces)}"], position = found
            pieces.append(f" {name} ")
        elif token := _TOKEN.match(statement, position):
            pieces.append(" " if token[0].isspace() else _SPELLINGS.get(token[0], token[0]))
            position = token.end()
        else:
            word = next(_WORD.finditer(statement, position))[0]
            raise PmglmError(
                f"There is no coefficient {word!r}.{did_you_mean(word, by_label)} "
                f"The labels are {listing(by_label, 20)}."
            )
    return "".join(pieces).strip(), labels


def _number(node: ast.expr, draws: Mapping[str, Floats]) -> Any:
    match node:
        case ast.Name(id=name) if name in draws:
            return draws[name]
        case ast.Constant(value=int() | float() as value):
            return np.float64(value)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
            return (-1 if isinstance(sign, ast.USub) else 1) * _number(node.operand, draws)
        case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
            return _ARITHMETIC[type(op)](_number(node.left, draws), _number(node.right, draws))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_number(argument, draws))
    raise SyntaxError


def _truth(node: ast.expr, draws: Mapping[str, Floats]) -> Bools:
    match node:
        case ast.BoolOp(op=op, values=values):
            join = np.logical_and if isinstance(op, ast.And) else np.logical_or
            return reduce(join, [_truth(value, draws) for value in values])
        case ast.UnaryOp(op=ast.Not()):
            return ~_truth(node.operand, draws)
        case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
            sides = [_number(side, draws) for side in (node.left, *node.comparators)]
            if any(np.isnan(side).any() for side in sides):
                raise PmglmError(
                    "The statement is undefined for some draws, as a negative number's log is. Rewrite it."
                )
            pairs = zip(ops, pairwise(sides), strict=True)
            return reduce(np.logical_and, [_COMPARISONS[type(op)](*pair) for op, pair in pairs])
    raise SyntaxError


def probability(statement: str, by_label: Mapping[str, Floats]) -> float:
    """The share of the draws for which the statement holds."""
    if not isinstance(statement, str) or len(statement) > LONGEST:
        raise PmglmError(f"The statement must be text of at most {LONGEST:,} characters. {_HOW}")
    text, labels = _translated(statement, by_label)
    draws = {name: by_label[label] for name, label in labels.items()}
    if re.search(r"(?<![<>])=", text):
        raise PmglmError(
            "A coefficient equals any one value with probability 0. Ask whether it is near that value, "
            'as in "abs(a - b) < 0.1".'
        )
    try:
        with np.errstate(all="ignore"):
            if draws:
                return float(np.mean(_truth(ast.parse(text, mode="eval").body, draws)))
    except (SyntaxError, RecursionError, OverflowError):
        pass
    raise PmglmError(f"{statement!r} is not a comparison of coefficients. {_HOW}")


def evaluated(expression: str, by_label: Mapping[str, Floats]) -> tuple[Floats, list[str]]:
    """The expression under each draw, and the labels that it holds."""
    how = 'Write one such as "exp(a + b)" or "-Intercept / dose"; for a comparison, use probability().'
    if not isinstance(expression, str) or len(expression) > LONGEST:
        raise PmglmError(f"An expression must be text of at most {LONGEST:,} characters. {how}")
    text, labels = _translated(expression, by_label)
    draws = {name: by_label[label] for name, label in labels.items()}
    try:
        with np.errstate(all="ignore"):
            tree = ast.parse(text, mode="eval").body
            values, divisors = _number(tree, draws), [_number(node, draws) for node in _divisors(tree)]
    except (SyntaxError, RecursionError, OverflowError):
        values = None
    if values is None or not labels:
        raise PmglmError(f"{expression!r} is not an expression of coefficients. {how}")
    if bad := np.count_nonzero(~np.isfinite(values)):
        raise PmglmError(
            f"{expression!r} is undefined or infinite under {bad:,} of the {len(values):,} draws, as a negative "
            "number's log is. Rewrite it."
        )
    if any(np.min(divisor) < 0 < np.max(divisor) for divisor in divisors):
        warn(
            f"{expression!r} divides by something that is above 0 under some draws and below it under others, so it "
            "has no mean or sd, and the data do not bound it. Read its median and interval, with care."
        )
    return values, list(labels.values())


def _divisors(tree: ast.expr) -> list[ast.expr]:
    return [node.right for node in ast.walk(tree) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div)]
