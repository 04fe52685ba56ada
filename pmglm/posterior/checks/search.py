"""Which suspects are at fault.

One fault trips several tests: a curve in one column shows in every column that is correlated with it. So the
suspect with the most evidence is added to the working model, and the others that failed are tried again beside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from pmglm.arrays import Floats
from pmglm.numerics.cores import serial_blas
from pmglm.posterior.checks import scores
from pmglm.posterior.checks.alternatives import Evidence
from pmglm.posterior.checks.features import Feature
from pmglm.posterior.checks.hazards import OverTime
from pmglm.posterior.checks.profiles import Profile, Residuals
from pmglm.posterior.checks.suspects import KINDS, Inquiry, Suspect
from pmglm.posterior.checks.working import Working

_MOST_FAULTS = 6


@dataclass(frozen=True, eq=False)
class Finding:
    """A suspect's evidence, beside the greatest that its kind's tests would give under a right model."""

    kind: str
    suspect: Suspect
    evidence: Evidence
    tests: float  # of its kind
    level: float  # its kind's share of the false alarms
    residuals: tuple[Residuals, ...]  # that gave the evidence, for each of the suspect's parts

    @property
    def p(self) -> float:
        """By Sidak's rule, as if the tests were independent. It errs high where they are not."""
        return float(-np.expm1(self.tests * special.log_ndtr(self.evidence.guarded)))

    @property
    def fails(self) -> bool:
        return self.p < self.level

    def quantiles(self, probabilities: Sequence[float]) -> Floats:
        return special.ndtri_exp(np.log(probabilities) / self.tests)

    def profile(self) -> Profile:
        """That of the part in which the fault shows most."""
        found = [self.suspect.profile(residuals) for residuals in self.residuals]
        return max(found, key=lambda one: sum(np.nansum((line[1] / line[2]) ** 2) for line in one.lines.values()))


@dataclass(frozen=True, eq=False)
class _Mended:
    """The working models, with the faults found so far added to them."""

    inquiry: Inquiry
    likelihood: Working
    shifts: dict[int, Floats] = field(default_factory=dict)  # what those add to the predictors that they are in
    faults: tuple[Suspect, ...] = ()
    _features: dict[Feature | OverTime, tuple[Working, ...]] = field(default_factory=dict, init=False)

    def workings(self, suspect: Suspect) -> tuple[Working, ...]:
        """For the guarded evidence, and for the plain."""
        if (feature := suspect.feature) is None:
            return self.likelihood, self.likelihood
        if feature not in self._features:
            pair: tuple[Working, ...] = feature.workings(self.inquiry.observations, self.shifts)
            for fault in (fault for fault in self.faults if fault.feature):
                pair = tuple(map(fault.alternative.added_to, pair))
            self._features[feature] = pair
        return self._features[feature]

    def evidence(self, suspect: Suspect) -> Evidence | None:
        cautious, plain = self.workings(suspect)
        found = suspect.alternative.evidence(cautious)
        if found is None or plain is cautious:
            return found
        return Evidence(found.guarded, (suspect.alternative.evidence(plain) or found).plain)

    def residuals(self, suspect: Suspect) -> tuple[Residuals, ...]:
        working, parameters = self.workings(suspect)[1], self.inquiry.observations.family.parameters
        names = [p.name if p.link.name == "identity" else f"{p.link.name}({p.name})" for p in parameters]
        names = [suspect.feature.name] if suspect.feature else names
        return tuple(
            Residuals(names[k], working.residuals[k], working.information[k, k]) for k in suspect.alternative.parts
        )

    def with_fault(self, fault: Suspect) -> "_Mended":
        likelihood, shifts = self.likelihood, self.shifts
        if fault.feature is None:
            likelihood = fault.alternative.added_to(likelihood)
            shifts = {k: likelihood.step[k] for k in (*shifts, *fault.alternative.parts)}
            likelihood = scores.rescored(likelihood, self.inquiry.observations, shifts)
        return _Mended(self.inquiry, likelihood, shifts, (*self.faults, fault))


@serial_blas()
def search(inquiry: Inquiry, kinds: Sequence[str], false_alarms: float) -> tuple[list[Finding], list[str]]:
    """The faults, likeliest first, and the strongest suspect of each other kind; and what was not tested."""
    model = _Mended(inquiry, inquiry.working)
    rest, untested = _first_round(model, kinds, false_alarms)
    faults: list[Finding] = []
    while failing := sorted((one for one in rest if one.fails), key=_strongest_first):
        if len(faults) == _MOST_FAULTS:
            untested.append(f"faults beyond the first {_MOST_FAULTS}")
            break
        faults.append(fault := _likeliest(failing))
        others = [one for one in failing if one.suspect.label != fault.suspect.label]
        rest = [one for one in rest if one not in failing]
        if others:
            model = model.with_fault(fault.suspect)
            rest += [_retried(one, model, fault) for one in others]
    strongest = {one.kind: one for one in sorted(rest, key=_strongest_first, reverse=True)}
    at_fault = {fault.kind for fault in faults}
    return faults + [strongest[kind] for kind in kinds if kind in strongest and kind not in at_fault], untested


def _first_round(model: _Mended, kinds: Sequence[str], false_alarms: float) -> tuple[list[Finding], list[str]]:
    tested: dict[str, dict[Suspect, Evidence]] = {}
    untested: list[str] = []
    for kind in kinds:
        found = list(KINDS[kind](model.inquiry))
        untested += [words for words in found if isinstance(words, str)]
        suspects = [suspect for suspect in found if isinstance(suspect, Suspect)]
        if own := {suspect: z for suspect in suspects if (z := model.evidence(suspect))}:
            tested[kind] = own
        elif suspects:
            untested.append(f"{kind} (the fit leaves nothing to test)")
    findings = []
    for kind, own in tested.items():
        tests, level = sum(suspect.stands_for for suspect in own), false_alarms / len(tested)
        findings += [Finding(kind, one, z, tests, level, model.residuals(one)) for one, z in own.items()]
    return findings, list(dict.fromkeys(untested))


def _likeliest(failing: Sequence[Finding]) -> Finding:
    """The strongest says in what the fault lies. Among the suspects there, the plain evidence decides."""
    first = failing[0].suspect
    alike = (
        f
        for f in failing
        if (f.suspect.feature, f.suspect.alternative.parts) == (first.feature, first.alternative.parts)
    )
    return max(alike, key=lambda finding: finding.evidence.plain)


def _retried(finding: Finding, model: _Mended, fault: Finding) -> Finding:
    """A mended model is only an approximation, so it may clear a suspect but adds nothing against one."""
    suspect = finding.suspect
    if suspect.feature and fault.suspect.feature and suspect.column == fault.suspect.column:
        return finding  # with no parameter for them, a column's zeros are hard to tell from its spread
    guarded, plain = model.evidence(suspect) or (0.0, 0.0)
    evidence = Evidence(min(guarded, finding.evidence.guarded), plain)
    return replace(finding, evidence=evidence, residuals=model.residuals(suspect))


def _strongest_first(finding: Finding) -> float:
    """The log of p, near enough, without its underflow."""
    return float(special.log_ndtr(-finding.evidence.guarded) + np.log(finding.tests))
