"""Group effects that are correlated across formulas, as in `(1 | p | g)`.

The terms with one tag and one factor make one block. Each of their parameters holds a `Share` of it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pmglm.arrays import Floats, Real
from pmglm.errors import PmglmError, listing
from pmglm.formula import limits
from pmglm.terms.anchoring import correlated_effects
from pmglm.terms.base import Levels, Site
from pmglm.terms.blocks import Block, Draws, LevelBlock, NormalBlock, Streams
from pmglm.terms.effects import Effects, Names


@dataclass(frozen=True, eq=False, kw_only=True)
class Tagged(LevelBlock):
    """Keeps a tagged term's place among its parameter's blocks, until `joined` has seen every parameter's."""

    tag: str
    site: Site

    @property
    def term(self) -> Levels:
        return self.site.looked_up[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class Share(NormalBlock):
    """One parameter's effects, among those of a block that holds the hyperparameters."""

    among: Effects
    start: int
    keys: tuple[str, ...]  # of the priors that are shown with it

    @property
    def whole(self) -> Effects:
        return self.among

    @property
    def places(self) -> slice:
        return slice(self.start, self.start + self.width)

    @property
    def independent(self) -> bool:
        return True

    def coefficients(self, hypers: Sequence[Real], z: Sequence[Real]) -> list[Real]:
        return self.whole.coefficients(hypers, z)[self.places]

    @property
    def priors(self) -> dict[str, Any]:
        return {key: self.whole.priors[key] for key in self.keys}

    def described(self) -> list[tuple[str, str]]:
        return [(key, text) for key, text in self.whole.described() if key in self.keys]

    def unseen(self, draws: Draws, level: str, rng: Streams) -> Floats:
        return self.fresh(draws, level, rng)

    def population_root(self, draws: Draws) -> Floats:
        return self.whole.population_root(draws)[:, self.places]


def joined(blocks: Iterable[Block]) -> dict[Block, Block]:
    """For each of these blocks that is `Tagged`, the one that takes its place."""
    tagged = [block for block in blocks if isinstance(block, Tagged)]
    sets: dict[tuple[str, str], list[Tagged]] = defaultdict(list)
    for block in tagged:
        sets[block.tag, block.term.factor].append(block)
    _check_ties(tagged, sets)
    return {old: new for members in sets.values() for old, new in zip(members, _shares(members), strict=True)}


def _check_ties(tagged: Sequence[Tagged], sets: dict[tuple[str, str], list[Tagged]]) -> None:
    """Refuse a tag that ties none of a formula's terms to another formula's. (1 | p | a/b) is two terms."""
    for block in tagged:
        same = [other for other in tagged if other.tag == block.tag]
        own = [other for other in same if other.site.prefix == block.site.prefix]
        if own == same and len(sets[block.tag, block.term.factor]) == 1:
            raise PmglmError(
                f"In {block.term.text}, {block.tag} is a tag, which correlates the effects with those of other "
                "parameters, but no other formula has it. Write it there too, or leave it out. For nested factors, "
                "write (1 | a/b)."
            )
        if all(len(sets[each.tag, each.term.factor]) == 1 for each in own):
            raise PmglmError(
                f"{listing(dict.fromkeys(other.term.text for other in same))} share the tag {block.tag}, but only "
                "effects of the same groups can be correlated. Write the factor alike in each, or use two tags."
            )


def _shares(members: Sequence[Tagged]) -> Iterator[Block]:
    sites, texts = [member.site for member in members], listing(dict.fromkeys(each.term.text for each in members))
    if len({site.prefix for site in sites}) < len(sites):
        raise PmglmError(
            f"Among {texts}, one formula has the tag {members[0].tag} twice for the same factor. "
            "Write those effects in one term, as in (1 + x | p | g), or use two tags."
        )
    if (width := len((names := Names.of(sites)).effects)) > limits.CORRELATED_EFFECTS:
        raise PmglmError(
            f"The tag in {texts} ties {width} correlated effects, over {len(sites)} parameters, and the limit is "
            f"{limits.CORRELATED_EFFECTS}. Move some effects to a term with another tag, or with none."
        )
    whole, start = correlated_effects(sites), 0
    if len(sites) == 1:
        yield whole
        return
    for member in members:
        own = slice(start, start := start + len(member.term.effects))
        yield Share(
            hypers=(),
            variables=whole.variables[own],
            lookup=member.lookup,
            effects=tuple(range(len(member.term.effects))),
            among=whole,
            start=own.start,
            keys=(*names.sds[own], *[names.key] * (member is members[-1])),
        )
