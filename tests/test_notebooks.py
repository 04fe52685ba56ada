"""The notebooks run without an error or a warning, and are committed with clean outputs."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def complaints(notebook):
    found = [o for o in outputs(notebook) if o.output_type == "error" or o.get("name") == "stderr"]
    # Matplotlib says this on a new machine if its first import is slow.
    return [o for o in found if not re.fullmatch(r"Matplotlib is building the font cache.*\n", o.get("text", ""))]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.fixture
def kernel_environment(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel then draws inline, as it does for a reader


@each_notebook
@pytest.mark.usefixtures("kernel_environment")
def test_it_runs_quietly(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    committed = pictures(notebook)
    NotebookClient(notebook, timeout=600).execute(cwd=str(tmp_path))
    assert complaints(notebook) == []
    assert pictures(notebook) == committed > 0


@each_notebook
def test_it_is_committed_after_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert complaints(notebook) == []
    assert "widgets" not in notebook.metadata
    assert not any("execution" in cell.metadata for cell in cells)
    assert path.stat().st_size < 300_000
