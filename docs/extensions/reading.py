"""Pages and notebooks, as the notebooks that MyST-NB runs."""

import re

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from extensions import api

_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_CODE = re.compile(r"^```python\n(.*?)\n```$", re.MULTILINE | re.DOTALL)
_PICTURE = re.compile(r"!\[([^\]]*)\]\([^)]*\)")
_HEADING = re.compile(r"^(?=#+ )", re.MULTILINE)

_SET_UP = """\
%matplotlib inline
import warnings

import matplotlib.pyplot  # on a new machine, its first import writes to stderr
import pmglm

warnings.simplefilter("error", pmglm.PmglmWarning)
warnings.simplefilter("error", RuntimeWarning)
"""
_PAGE_SET_UP = """\
%config InteractiveShell.ast_node_interactivity = "all"
import pandas

pandas.set_option("display.precision", 3)
"""


def page(text: str) -> NotebookNode:
    """A Markdown page, with a cell for each Python block.

    A picture that follows a block in the same section is a copy, for readers of the repository, of what the block
    draws. So it is left out, and its description goes to the block's own picture.
    """
    opening, *rest = _CODE.split(api.expanded(text))
    cells = [new_markdown_cell(opening)]
    for code, prose in zip(rest[::2], rest[1::2], strict=True):
        section, *later = _HEADING.split(prose)
        described = {"image": {"alt": ". ".join(found)}} if (found := _PICTURE.findall(section)) else {}
        cells.append(new_code_cell(code, metadata={"mystnb": described}))
        cells.append(new_markdown_cell("".join([_PICTURE.sub("", section), *later])))
    # PyMC logs its progress to stderr. The warnings that matter are errors, by the set-up.
    settings = {"output_stderr": "remove"} if rest else {"execution_mode": "off"}
    return _prepared(new_notebook(cells=cells, metadata={"mystnb": settings}), _SET_UP + _PAGE_SET_UP)


def notebook(text: str) -> NotebookNode:
    """A notebook, which keeps its committed outputs unless it is run."""
    return _prepared(nbformat.reads(text, as_version=4), _SET_UP)


def _prepared(found: NotebookNode, set_up: str) -> NotebookNode:
    found.cells.insert(0, new_code_cell(set_up, metadata={"tags": ["remove-cell"]}))
    found.metadata.update(kernelspec=_KERNEL, language_info={"name": "python", "pygments_lexer": "ipython3"})
    return found
