"""Expressions as the levels by which rows are grouped."""

from pmglm.errors import PmglmError, listing
from pmglm.formula.algebra import Product
from pmglm.formula.expressions import FACTOR_FUNCTIONS, as_factor
from pmglm.formula.factors import Factor, from_numbers, quoted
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
