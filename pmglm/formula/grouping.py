"""Expressions as the levels by which rows are grouped."""

from functools import partial
from operator import getitem

import pandas as pd

from pmglm.errors import PmglmError, listing
from pmglm.formula.algebra import Product
from pmglm.formula.expressions import FACTOR_FUNCTIONS, as_factor
from pmglm.formula.factors import Factor, quoted
from pmglm.formula.scope import Scope
from pmglm.formula.syntax import Node


def grouping_factor(product: Product, scope: Scope) -> Factor:
    """One factor, or the combinations of several that occur."""
    parts = [as_factor(node, scope, allow_unseen=True) for node in product]
    for node, part in zip(product, parts, strict=True):
        if scope.fitting and part.order == "numbers" and not node.calls(*FACTOR_FUNCTIONS):
            _check_discrete(node, part)
    if len(parts) == 1:
        return parts[0]
    codes, name = parts[0].codes, partial(_quoted_level, parts[0])
    for part in parts[1:]:
        count = len(part.levels) + len(part.unseen)
        codes, pairs = pd.factorize(codes * count + part.codes, sort=True)
        names = [f"{name(pair // count)}:{_quoted_level(part, pair % count)}" for pair in pairs.tolist()]
        name = partial(getitem, names)
    known = scope.learn_levels(f"levels of {':'.join(node.key for node in product)}", lambda: names)
    return Factor(codes, tuple(names), "declared").recoded(known)


def _quoted_level(factor: Factor, code: int) -> str:
    """Quotes keep ("a:b", "c") apart from ("a", "b:c")."""
    return repr(name) if ":" in (name := factor.name(code)) else name


def _check_discrete(node: Node, factor: Factor) -> None:
    if fractions := [level for level in factor.levels if "." in level or "e-" in level]:
        name = quoted(node.value) if node.kind == "name" else node.text
        raise PmglmError(
            f"{name} is continuous ({listing(fractions, 3)}), so it cannot be a grouping factor. The factor "
            f"goes after the bar, as in (x | g). If each value is a group, write (1 | C({name}))."
        )
