"""Cheaper forms of the likelihood, for NUTS to run on. Each measures its own error in every fit."""

from collections.abc import Iterator, Sequence

from pmglm.inference.coordinates.target import Target
from pmglm.inference.modes.mode import Mode
from pmglm.inference.sampling.options import Options
from pmglm.inference.sampling.settings import chosen
from pmglm.inference.shortcuts import integral, summary


def shortcuts(target: Target, modes: Sequence[Mode], options: Options) -> Iterator[tuple[Target, Mode]]:
    """Those that suit a posterior with these modes, best first. None does if the user has set NUTS's own options."""
    limited = [target.spec.part(name) for limit in target.spec.family.constraints for name, _ in limit.weights]
    if target.spec.uncertain:
        return
    if all(part.constant or (part.parameter.moves and not part.blocks) for part in limited) and not chosen(options):
        yield from summary.summaries(target, modes[0], options.cores) if len(modes) == 1 else ()
        if not target.likelihood.remainder:  # which ties the levels together
            yield from integral.integrals(target, modes, options.chains * options.draws, options.cores)
