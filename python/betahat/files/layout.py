"""Finding the table among the rows of a text file or a sheet: its names, and the rows that are not data."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.data.columns import arrow_numbers
from betahat.errors import Error
from betahat.files.file import File
from betahat.files.spelling import MISSING, is_number

SAMPLE_ROWS = 300  # enough to see past any title, and to meet a fraction in most columns that have them
_TOTAL = re.compile(r"(grand )?(totals?|totaal|totale|sum|summe|gesamt|mean|average)\W*", re.IGNORECASE)
_FEWEST_SUMMED = 4  # rows; fewer add up to the next by chance
_FOOTER = "Pass footer=1 to leave it out, or footer=0 to keep it."

Row = Sequence[str]  # cells without their outer spaces


@dataclass(frozen=True)
class Layout:
    names: dict[int, str]  # by position; a column with neither name nor values has no entry
    header: int  # the index of the row of names
    start: int  # and of the first row of data


def find_layout(rows: Sequence[Row], file: File) -> Layout:
    """Where the names and the data lie, from the first rows."""
    if not any(map(any, rows)):
        raise Error("It is empty. Export or download it again.")
    header = _find_header(rows) if file.header is None else file.header - 1
    if header >= len(rows) or not any(rows[header]):
        raise Error(f"header={file.header} points to an empty row. Count the rows from 1.")
    below = [index for index in range(header + 1, len(rows)) if any(rows[index])]
    start = below[file.skip - 1] + 1 if file.skip and file.skip <= len(below) else header + 1
    if (file.skip or 0) > len(below):
        raise Error(f"skip={file.skip} is more than the {len(below)} rows below the names.")
    data = [rows[index] for index in below[file.skip or 0 :]]
    if file.skip is None:
        _refuse_units(data)
    names = {place: _tidy_name(cell) for place, cell in enumerate(rows[header]) if cell}
    unnamed = {place for row in data for place, cell in enumerate(row) if cell and place not in names}
    names |= {place: f"column{place + 1}" for place in unnamed if place < len(rows[header])}
    return Layout(dict(sorted(names.items())), header, start)


def _tidy_name(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _find_header(rows: Sequence[Row]) -> int:
    """The first row that spans the table. Titles and notes above it fill only a cell or two."""
    full = max(map(_filled, rows))

    def spans(row: Row) -> bool:  # the column of row labels that pandas and R write has no name
        return _filled(row) == full or (_filled(row) == full - 1 > 0 and not row[0] and len(row) == full)

    header = next(index for index, row in enumerate(rows) if 2 * _filled(row) > full or spans(row))
    # Names of groups or notes that fill most of a row give way to a full row of words over numbers.
    widest = next(index for index, row in enumerate(rows) if spans(row))
    words = not any(is_number(cell) or (cell and cell in MISSING) for cell in rows[widest])
    if words and any(is_number(cell) for row in rows[widest + 1 :] for cell in row):
        header = widest
    if all(is_number(cell) for cell in rows[header] if cell) and _filled(rows[header]) > 1:
        raise Error(
            f"Row {header + 1} holds numbers where the column names should be. Add a row of names, "
            f"or pass header={header + 1} if these are the names."
        )
    return header


def _refuse_units(data: Sequence[Row]) -> None:
    """A first row with words above several columns of numbers, and no number itself, is part of the header."""
    if len(data) < 3 or any(map(is_number, data[0])):
        return
    words = [
        cell
        for cell, *others in zip(*data)
        if cell not in MISSING
        and any(map(is_number, others))
        and all(other in MISSING or is_number(other) for other in others)
    ]
    if len(words) > 1:
        raise Error(
            f"The row below the names holds words, such as '{words[0]}', above columns of numbers. Pass skip=1 "
            "to leave out a row of units, header= with its number if it holds the names, or skip=0 to keep it."
        )


def refuse_totals(last: Row) -> None:
    """A row of totals would pass for one huge observation."""
    label = next((cell for cell in last if cell and not is_number(cell)), "")
    if _TOTAL.fullmatch(label) and any(map(is_number, last)):
        raise Error(f"Its last row is labelled '{label}', like a row of totals. {_FOOTER}")


def refuse_sums(table: Any) -> None:
    """Totals with no label: in the last row of a whole Arrow table, a number that adds up those above it."""
    for place, column in enumerate(table.slice(len(table) - 2).columns if len(table) > _FEWEST_SUMMED else ()):
        before, last = column.to_pylist()
        if type(last) not in (int, float) or not abs(last) > 2 * abs(before or 0):
            continue
        above = arrow_numbers(table.column(place))[:-1].astype(np.float64, copy=False)
        above = above[above == above]
        if abs(last) > 2 * np.abs(above).max(initial=0) and math.isclose(last, above.sum(), rel_tol=1e-5):
            name = table.column_names[place]
            raise Error(f"In its last row, '{name}' is the sum of the rows above, like a total. {_FOOTER}")
