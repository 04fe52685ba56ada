"""The README is the front page, and docs/index.md gives it the navigation."""

import shutil

from sphinx.application import Sphinx


def _add_navigation(app: Sphinx, name: str, source: list[str]) -> None:
    if name == app.config.root_doc:
        source[0] += "\n" + (app.confdir / "index.md").read_text(encoding="utf-8")


def _copy_as_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copyfile(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_navigation)
    app.connect("build-finished", _copy_as_index)
