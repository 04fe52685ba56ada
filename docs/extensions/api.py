"""The API pages. In one, an `{api}` block lists names, a line each.

A name becomes its docstring, and then its Examples section as a Python block, which runs like any other. The examples
of a page run in order, so those of a class's methods can use what the class's own example made.
"""

import doctest
import inspect
import pkgutil
import re
from functools import cached_property

from sphinx.application import Sphinx

_BLOCK = re.compile(r"^```\{api\}\n(.*?)\n```$", re.MULTILINE | re.DOTALL)
_EXAMPLES = "\nExamples\n--------\n"


def expanded(text: str) -> str:
    """The page, with each name in an `{api}` block replaced by its entry."""
    return _BLOCK.sub(lambda block: "\n\n".join(map(_entry, block[1].splitlines())), text)


def _entry(line: str) -> str:
    """The line is a name, and may end in a signature to show in place of the real one."""
    name = line.partition("(")[0]
    item, owner = pkgutil.resolve_name(name), pkgutil.resolve_name(name.rpartition(".")[0])
    if inspect.isclass(item):
        kind = "exception" if issubclass(item, Exception) else "class"
    elif isinstance(item, property | cached_property):
        kind = "property"
    else:
        kind = "method" if inspect.isclass(owner) else "function"
    examples = (inspect.getdoc(item) or "").partition(_EXAMPLES)[2]
    return f"```{{eval-rst}}\n.. auto{kind}:: {line}\n```\n\n{_as_markdown(examples)}"


def _as_markdown(examples: str) -> str:
    """Paragraphs of prose stay as they are, and each paragraph of `>>>` lines becomes a block."""
    paragraphs = []
    for paragraph in examples.split("\n\n"):
        code = "".join(example.source for example in doctest.DocTestParser().get_examples(paragraph))
        paragraphs.append(f"```python\n{code}```" if code else paragraph)
    return "\n\n".join(paragraphs)


def _drop_examples(app: Sphinx, what: str, name: str, item: object, options: object, lines: list[str]) -> None:
    lines[:] = [*"\n".join(lines).partition(_EXAMPLES)[0].splitlines(), ""]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", _drop_examples, priority=0)  # before Napoleon reads the sections
