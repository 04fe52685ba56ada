"""The README's code runs, links lead somewhere, and the API is documented. The site's build runs the other code."""

import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import pmglm

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{re.escape(language)}\n(.*?)^```", text, flags=re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("error::pmglm.PmglmWarning", "error::RuntimeWarning")
def test_the_code_of_the_readme_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("".join(blocks(ROOT / "README.md", "python")), "README.md", "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def api_names():
    listed = "".join(block for page in ROOT.glob("docs/api/*.md") for block in blocks(page, "{api}"))
    return [line.partition("(")[0] for line in listed.splitlines()]


def test_every_public_name_has_an_entry():
    public = {f"pmglm.{name}" for name in pmglm.__all__ if not inspect.ismodule(getattr(pmglm, name))}
    public |= {f"pmglm.families.{name}" for name in pmglm.families.__all__}
    for owner in ("pmglm.Model", "pmglm.Fit", "pmglm.mle.MLE"):
        public |= {f"{owner}.{name}" for name in dir(pkgutil.resolve_name(owner)) if name[0] != "_"}
    tables = inspect.getmembers(pmglm.datasets, lambda item: inspect.getmodule(item) is pmglm.datasets)
    public |= {f"pmglm.datasets.{name}" for name, _ in tables if name[0] != "_"}
    assert public - set(api_names()) == set(), "List these on a page in docs/api/."


@pytest.mark.parametrize("name", api_names())
def test_an_entry_has_its_sections(name):
    item = pkgutil.resolve_name(name)
    _, *pieces = re.split(r"\n(\w+)\n-{4,}\n", inspect.getdoc(item))
    sections = dict(zip(pieces[::2], pieces[1::2], strict=True))
    assert ">>> " in sections.get("Examples", "")
    if inspect.isfunction(item) or item is pmglm.Model:
        signature = inspect.signature(item)
        headings = re.findall(r"^\S.*", sections.get("Parameters", ""), flags=re.MULTILINE)
        assert set(re.findall(r"\w+", " ".join(headings))) == signature.parameters.keys() - {"self"}
        assert ("Returns" in sections) == (signature.return_annotation is not None)


def test_the_first_command_prints_the_snoring_tables(capsys):
    runpy.run_module("pmglm", run_name="__main__")
    printed = capsys.readouterr().out
    assert all(text in printed for text in ["R-hat", "odds ratio", "Deviance 2.8089", "null deviance 65.9045"])
