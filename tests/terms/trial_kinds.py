"""Kinds of term that only the tests register. They take the paths that no built-in kind does."""

from dataclasses import dataclass

import numpy as np

from pmglm.formula.expressions import as_factor
from pmglm.formula.syntax import Node, bind
from pmglm.terms import Block, LevelBlock, Levels, Lookup, Term, Variable
from pmglm.terms.blocks import Centring
from pmglm.terms.smooth import Smooth


@dataclass(frozen=True, eq=False, kw_only=True)
class _FromFirst(Block):
    def coefficients(self, hypers, z):
        return [hypers[0] * (z[0] - z[0][..., :1])]


@dataclass(frozen=True)
class Versus(Term):
    """`versus(g)`: looked-up effects with no compiled form, which are not a population, and whose first is 0.

    With an intercept under a flat prior it is (1 | g) in other coordinates.
    """

    g: Node

    syntax = ("versus",)

    @classmethod
    def parse(cls, node, algebra):
        return [cls(*bind(node, "g"))]

    def reads(self):
        return [(self.g, "group")]

    def lookup(self, coder):
        factor = as_factor(self.g, coder.scope, allow_unseen=True)
        rows = Lookup(factor.codes, np.ones((len(factor.codes), 1)), factor.unseen)
        return Levels(f"versus({self.g.text})", self.g.text, factor.levels), rows

    def blocks(self, site):
        levels, _ = site.looked_up
        name = site.prefix + levels.text
        variable = Variable.by_level(name, f"{name}_level", levels.levels)
        return [_FromFirst(hypers=(site.sd(f"sd({name})", site.unit),), variables=(variable,), lookup=site.lookup)]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Scaled(Block):
    def coefficients(self, hypers, z):
        return [hypers[0] * z[0]]


class UncompiledSmooth(Smooth):
    """`slow(x)`: the model of s(x), with no compiled form."""

    syntax = ("slow",)

    def blocks(self, site):
        return [_Scaled(**vars(block)) for block in super().blocks(site)]


class _NonCentred(LevelBlock):
    centring = Centring.NONE


class NonCentredSmooth(Smooth):
    """`loose(x)`: the model of s(x), compiled, and never centred."""

    syntax = ("loose",)

    def blocks(self, site):
        return [_NonCentred(**vars(block)) for block in super().blocks(site)]


TRIAL_KINDS = [Versus, UncompiledSmooth, NonCentredSmooth]
