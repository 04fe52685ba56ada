"""How many nodes a `Normaliser` needs: the fewest whose error, measured around every mode, is far too small to see."""

import numpy as np

from pmglm.inference.coordinates.target import Target
from pmglm.inference.density.likelihood import Coding
from pmglm.inference.modes.mode import Mode
from pmglm.inference.modes.search import Slack, find_modes
from pmglm.inference.shortcuts.probes import probes
from pmglm.spec import Spec

_NODES = (64, 256, 1024, None)
_PAIRS = 4
_REACH = 3.0  # the probes are this many times as far from the mode as draws are
_MOST_ERROR = 1e-3  # in the whole log-likelihood, at any of them


def searched(spec: Spec, cores: int, slack: Slack | None = None) -> tuple[Target, list[Mode]]:
    """The target to sample, and its modes."""
    for nodes in _NODES:
        target = Target(spec, coding=Coding(nodes))
        modes = find_modes(target, cores, slack=slack)
        if all(_accurate(target, mode) for mode in modes):
            break
    return target, modes


def _accurate(target: Target, mode: Mode) -> bool:
    normaliser = target.likelihood.normaliser
    if not (normaliser and normaliser.condensed):
        return True
    points = probes(target, mode, _PAIRS)
    return bool(np.all(abs(normaliser.errors(points[0] + _REACH * (points - points[0]))) < _MOST_ERROR))
