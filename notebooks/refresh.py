"""Run notebooks afresh, and store their outputs compactly: `python notebooks/refresh.py [NOTEBOOK ...]`."""

import base64
import io
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image


def with_palette(png: str) -> str:
    """The same picture in 64 colours, which takes about a third of the space. Both are in base 64."""
    picture, smaller = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    picture.quantize(64, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE).save(
        smaller, "png", optimize=True
    )
    return base64.b64encode(smaller.getvalue()).decode()


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, store_widget_state=False, coalesce_streams=True).execute()
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                output.data["image/png"] = with_palette(output.data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    root = Path(__file__).parent.parent
    for name in sys.argv[1:] or [root / "docs" / "tutorial.ipynb", *sorted(root.glob("notebooks/*.ipynb"))]:
        refresh(Path(name))
