"""The code in the README and the manual runs, its fits are sound, and its links lead somewhere."""

import re
import runpy
import sys
import types
from pathlib import Path

import pytest

from pmglm.terms import registry

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), flags=re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("error::pmglm.PmglmWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "KINDS", [*registry.KINDS])  # a page may add its own
    monkeypatch.setitem(sys.modules, "manual", module := types.ModuleType("manual"))
    for block in blocks(page):
        exec(compile(block, str(page), "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_first_command_prints_the_snoring_tables(capsys):
    runpy.run_module("pmglm", run_name="__main__")
    printed = capsys.readouterr().out
    assert all(text in printed for text in ["R-hat", "odds ratio", "Deviance 2.8089", "null deviance 65.9045"])
