"""Try the default priors on real tables. Fails if an eligible model's default fit is not the fit without priors."""

import argparse
import re
import sys
from pathlib import Path

from benchmarks.sweep import agreement, small
from benchmarks.sweep.models import MODELS
from benchmarks.sweep.scoring import CASES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", choices=["agreement", "small"], help="by default both")
    parser.add_argument("--only", default="", metavar="REGEX", help="searched for in a model's name and its family")
    parser.add_argument("--all", action="store_true", help="print every model, and not only the worst")
    parser.add_argument("--against", default="3f07881", metavar="COMMIT", help="the other commit, for small samples")
    parser.add_argument(
        "--scores", type=Path, metavar="FILE", help="keeps that commit's scores; delete it after changing a model"
    )
    arguments = parser.parse_args()
    cases = [case for case in CASES.values() if any(re.search(arguments.only, s) for s in (case.name, case.family))]
    if not cases:
        parser.error(f"no model matches {arguments.only!r}")
    passed = True
    if arguments.run != "small" and (whole := [case for case in cases if case in MODELS]):
        passed = agreement.report(agreement.run(whole), arguments.all)
    if arguments.run != "agreement":
        small.report(small.run(cases, arguments.against, arguments.scores), arguments.all)
    return not passed


if __name__ == "__main__":
    sys.exit(main())
