"""Build the site in build/site/html, with warnings as errors: `uv run --group docs python docs/build.py`."""

import argparse
import logging
import shutil
import sys
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace, patch_docutils

ROOT = Path(__file__).resolve().parent.parent
SITE = ROOT / "build" / "site"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true", help="forget the outputs of earlier builds")
    parser.add_argument("--only", nargs="*", type=Path, metavar="PAGE", help="run the code of these pages, or of none")
    options = parser.parse_args()
    pages = {path for pattern in ("*.md", "docs/**/*", "notebooks/*") for path in ROOT.glob(pattern)}
    chosen = pages if options.only is None else {path.resolve() for path in options.only}
    if unknown := chosen - pages:
        parser.error(f"{unknown.pop()} is not a page of the site")
    if options.fresh and SITE.exists():
        shutil.rmtree(SITE)
    logging.basicConfig()  # or a library of the theme turns on every other library's messages
    left_out = [path.relative_to(ROOT.parent).as_posix() for path in pages - chosen]
    with patch_docutils(ROOT / "docs"), docutils_namespace():
        sphinx = Sphinx(
            srcdir=ROOT,
            confdir=ROOT / "docs",
            outdir=SITE / "html",
            doctreedir=SITE / "doctrees",
            buildername="html",
            confoverrides={"nb_execution_excludepatterns": left_out},
            freshenv=True,  # Sphinx would not repeat the warnings of a page that has not changed
            warningiserror=True,
        )
        sphinx.build()
    return sphinx.statuscode


if __name__ == "__main__":
    sys.exit(main())
