"""A report is a title and some small tables. Every cell is text, whatever a column is called."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

from pmglm.summaries import without_mathematics

_MOST_ROWS = 40


@dataclass(frozen=True)
class Section:
    heading: str
    rows: Sequence[Sequence[str]]
    numeric: bool = False  # the first row is a header, and all columns but the first hold numbers
    more: str = ""  # where to find the rows that do not fit

    @property
    def shown(self) -> tuple[Sequence[Sequence[str]], str]:
        """The rows to show, which are the first and the last if there are many, and a note on the rest."""
        if len(self.rows) <= _MOST_ROWS:
            return self.rows, ""
        gap = ["..."] * len(self.rows[0])
        rows = [*self.rows[: _MOST_ROWS - 10], gap, *self.rows[-8:]]
        return rows, f"{len(self.rows) - len(rows) + 1:,} rows are not shown. {self.more}".strip()


@dataclass(frozen=True)
class Report:
    title: str
    sections: Sequence[Section]

    def text(self) -> str:
        lines = [self.title]
        for section in self.sections:
            rows, note = section.shown
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines += ["", section.heading]
            for row in rows:
                cells = (
                    cell.rjust(width) if k and section.numeric else cell.ljust(width)
                    for k, (cell, width) in enumerate(zip(row, widths, strict=True))
                )
                lines.append(("  " + "  ".join(cells)).rstrip())
            lines += [f"  {note}"] * bool(note)
        return "\n".join(lines)

    def html(self) -> str:
        pieces = [f"<p><strong>{_escaped(self.title)}</strong></p>"]
        for section in self.sections:
            rows, note = section.shown
            body = "".join(_row(row, section.numeric, header=section.numeric and i == 0) for i, row in enumerate(rows))
            pieces.append(f'<p style="margin:0.8em 0 0.2em"><em>{_escaped(section.heading)}</em></p>')
            pieces.append(f'<table style="margin:0 0 0 1em;table-layout:auto">{body}</table>')
            pieces += [f"<p>{_escaped(note)}</p>"] * bool(note)
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'


def _escaped(text: str) -> str:
    return without_mathematics(html.escape(text))


def _row(cells: Sequence[str], numeric: bool, header: bool) -> str:
    tag, style = "th" if header else "td", "padding:0.15em 0.7em;text-align"
    shown = (
        f'<{tag} style="{style}:{"right" if k and numeric else "left"}">{_escaped(cell)}</{tag}>'
        for k, cell in enumerate(cells)
    )
    return f"<tr>{''.join(shown)}</tr>"


class Displayed:
    """Shows as its report, in a terminal and in a notebook."""

    def _report(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()
