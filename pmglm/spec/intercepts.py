"""The rule of the intercept at the means.

An intercept is reported where the predictors are 0, which may be far from the data. Its default prior applies where
they are at their means, and samplers move it there too, since there it hardly depends on the slopes. An ordinal
model's cutpoints stand in for minus the main formula's intercept, and follow the same rule.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pmglm.arrays import Floats


@dataclass(frozen=True, eq=False)
class Intercept:
    """Says that column 0 of a part is `sign` times the intercept of the `source` parameter's formula."""

    source: str
    sign: float
    means: Floats  # of the source's columns, with 0 for the intercept's own
    prior_at_means: bool  # and not, as a user's prior is, where the predictors are 0
    also: Mapping[str, Floats] = field(default_factory=dict)  # further sources, as `cs` terms are, with their means

    def by_source(self) -> list["Intercept"]:
        """One for each source. A move is the sum of theirs."""
        sources = {self.source: self.means, **self.also}
        return [Intercept(source, self.sign, means, self.prior_at_means) for source, means in sources.items()]

    def toward(self, place: Floats) -> Floats:
        """The weights on the source's coefficients that, added to it, move it from 0 to where the columns are these."""
        return self.sign * place

    @property
    def to_means(self) -> Floats:
        return self.toward(self.means)

    @property
    def to_prior(self) -> Floats:
        """The weights that move it to where its prior applies."""
        return self.to_means * self.prior_at_means
