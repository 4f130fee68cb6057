"""A table that prints, shows in a notebook, and saves in six formats."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from betahat.data.frames import make_frame
from betahat.errors import Error, listed
from betahat.files.atomic import replacing
from betahat.files.file import as_list
from betahat.report import excel, latex, plain, word
from betahat.report.frames import frame_grid, is_frame
from betahat.report.grid import Grid

ENDINGS = (".tex", ".html", ".md", ".docx", ".xlsx", ".csv", ".txt")


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """A finished table, as `table`, `describe` and the like return it."""

    grid: Grid
    numbers: Mapping[str, Any]  # the columns of `tidy`
    library: str = "pandas"
    _files: tuple[Path, ...] = ()  # that the data came from, which saving must not replace

    def tidy(self) -> Any:
        """The unrounded numbers, as a data frame."""
        return make_frame(self.numbers, self.library)

    def titled(self, title: str, notes: str | Sequence[str] = ()) -> Report:
        """The same table under this title, with these notes before its own."""
        notes = [*map(str, as_list(notes)), *self.grid.notes]
        return replace(self, grid=replace(self.grid, title=str(title), notes=notes))

    def latex(self) -> str:
        """A table environment for the booktabs package."""
        return latex.as_latex([self.grid], [""])

    def html(self) -> str:
        """A table element."""
        return plain.as_html(self.grid)

    def markdown(self) -> str:
        """A pipe table."""
        return plain.as_markdown(self.grid)

    def save(self, path: str | os.PathLike[str], *, standalone: bool = False) -> None:
        """Write the table in the format that the path's ending names. See `save`."""
        save([self], path, standalone=standalone)

    def __repr__(self) -> str:
        return plain.as_text(self.grid)

    def _repr_html_(self) -> str:
        return self.html()


def frame_report(frame: Any, labels: Mapping[str, str] | None = None, digits: int | None = None) -> Report:
    """A data frame's own cells."""
    return Report(*frame_grid(frame, labels or {}, digits))


def save(tables: Any, path: str | os.PathLike[str], *, standalone: bool = False) -> None:
    """Write several tables to one file, which is replaced whole or not at all.

    Parameters
    ----------
    tables : Report or data frame, or a list of them
    path : str or path
        Ends in ``.tex``, ``.html``, ``.md``, ``.docx``, ``.xlsx``, ``.csv`` or ``.txt``.
    standalone : bool
        Make a ``.tex`` file a whole document. By default it is for ``\\input``, and needs booktabs.
    """
    given = [tables] if is_frame(tables) else as_list(tables)
    reports = [frame_report(each) if is_frame(each) else each for each in given]
    if not reports or not all(isinstance(report, Report) for report in reports):
        raise Error("Give a list of data frames, or of tables from bh.table, bh.describe and the like.")
    grids, ending = [report.grid for report in reports], check_ending(path, ENDINGS)
    with replacing(path, [file for report in reports for file in report._files]) as draft:
        if ending == ".docx":
            word.write_word(grids, draft)
        elif ending == ".xlsx":
            excel.write_excel(grids, draft)
        else:
            text = _as_text(grids, ending, Path(path).stem, standalone)
            # Excel needs the byte-order mark to know UTF-8.
            marked = ending == ".csv" and not text.isascii()
            draft.write_bytes(text.encode("utf-8-sig" if marked else "utf-8"))


def check_ending(path: str | os.PathLike[str], endings: Sequence[str]) -> str:
    """The path's ending in lower case, if it is one of these."""
    ending = Path(path).suffix.lower()
    if ending not in endings:
        raise Error(f"Cannot tell the format from the name '{path}'. End it with one of {listed(endings)}.")
    return ending


def _as_text(grids: Sequence[Grid], ending: str, stem: str, standalone: bool) -> str:
    if ending == ".tex":
        labels = [stem] if len(grids) == 1 else [f"{stem}-{i + 1}" for i in range(len(grids))]
        return latex.as_document(grids, labels) if standalone else latex.as_latex(grids, labels)
    if ending == ".html":
        return plain.as_page(grids)
    if ending == ".txt":
        return "\n\n".join(map(plain.as_text, grids)) + "\n"
    return "\r\n".join(map(plain.as_csv, grids)) if ending == ".csv" else "\n".join(map(plain.as_markdown, grids))
