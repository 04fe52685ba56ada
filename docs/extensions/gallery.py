"""The `{gallery}` of the notebooks, and the links that lead to it and to their files."""

import posixpath
import re
from pathlib import Path

import nbformat
from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

_FOLDER, _PAGE = "notebooks", "docs/gallery"


class Gallery(SphinxDirective):
    """A card for each notebook: its title, its first sentence, and its first picture.

    To show another picture, give its cell the tag `thumbnail`.
    """

    def run(self) -> list[nodes.Node]:
        cards = map(_card, sorted(self.env.srcdir.glob(f"{_FOLDER}/*.ipynb")))
        return self.parse_text_to_nodes("\n".join(["````{grid} 1 2 2 2", ":gutter: 3", "", *cards, "````"]))


def _card(path: Path) -> str:
    cells = nbformat.read(path, as_version=4).cells
    prose = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    title, opening, *_ = prose.split("\n\n")
    sentence = re.split(r"(?<=[.?]) (?=[A-Z])", " ".join(opening.split()))[0]
    tagged = [cell for cell in cells if "thumbnail" in cell.metadata.get("tags", [])]
    outputs = [output.get("data", {}) for cell in tagged or cells for output in cell.get("outputs", [])]
    picture = next(data["image/png"] for data in outputs if "image/png" in data)
    return "\n".join(
        [
            f"```{{grid-item-card}} {title.lstrip('# ')}",
            f":link: /{_FOLDER}/{path.stem}",
            ":link-type: doc",
            f":img-top: data:image/png;base64,{''.join(picture.split())}",
            ":class-card: gallery",
            "",
            sentence,
            "```",
        ]
    )


def _lead_folder_to_gallery(app: Sphinx, tree: nodes.document) -> None:
    """In the repository a link to the notebooks' folder lists them, and on the site the gallery does."""
    here = posixpath.dirname(app.env.docname)
    for link in tree.findall(addnodes.pending_xref):
        if link["reftype"] == "myst" and posixpath.normpath(posixpath.join(here, link["reftarget"])) == _FOLDER:
            link.attributes.update(refdomain="doc", reftarget=_PAGE, reftargetid=None)


def _offer_file(app: Sphinx, tree: nodes.document) -> None:
    """Below its title, a notebook's page links to the notebook itself."""
    path = app.env.doc2path(app.env.docname)
    if path.suffix == ".ipynb":
        link = addnodes.download_reference("", "Download this notebook", reftarget=path.name, refdoc=app.env.docname)
        next(tree.findall(nodes.section)).insert(1, nodes.paragraph("", "", link))


def setup(app: Sphinx) -> None:
    app.add_directive("gallery", Gallery)
    app.connect("doctree-read", _lead_folder_to_gallery)
    app.connect("doctree-read", _offer_file, priority=0)  # before Sphinx collects the files to copy
