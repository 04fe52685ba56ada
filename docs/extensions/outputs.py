"""What the examples print: progress bars and the text of Matplotlib's objects go, and a path is an error."""

import re
import sys
import tempfile

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util import logging

_PROGRESS = re.compile(r"<progress|━━|^Output\(\)$")
_MATPLOTLIB = re.compile(r"(array)?[\[( ]*(<Axes|<matplotlib\.|<Figure|<BarContainer|<ErrorbarContainer|Text\()")


def _is_clutter(output: nodes.Element) -> bool:
    forms = [form.astext() for form in output.children]
    if any(output.findall(nodes.image)):
        return False
    return not any(map(str.strip, forms)) or any(_PROGRESS.search(form) or _MATPLOTLIB.match(form) for form in forms)


def _tidy(app: Sphinx, tree: nodes.document) -> None:
    folders = [str(app.srcdir), sys.prefix, tempfile.gettempdir()]
    for outputs in [node for node in tree.findall(nodes.container) if node.get("nb_element") == "cell_code_output"]:
        outputs[:] = [output for output in outputs.children if not _is_clutter(output)]
        if any(folder in outputs.astext() for folder in folders):
            logging.getLogger(__name__).warning("An output shows a path on this machine.", location=outputs)
        if not outputs.children:
            outputs.parent.remove(outputs)


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", _tidy)
