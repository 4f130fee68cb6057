"""Finding the table among the first rows of a text file or a sheet."""

import unicodedata
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from betahat.data.spelling import MISSING, is_number, is_word
from betahat.errors import Error
from betahat.files.file import File

SAMPLE_ROWS = 300  # enough to see past any title, and to meet a fraction in most columns that have them

type Row = Sequence[str]  # cells without their outer spaces


class Layout:
    """Where the names and the data lie. A column's place is its number, from 0."""

    def __init__(self, rows: Sequence[Row], file: File, may_have_row_names: bool = False) -> None:
        if not any(map(any, rows)):
            raise Error("It is empty. Export or download it again.")
        self.header = _find_header(rows) if file.header is None else file.header - 1
        if self.header >= len(rows) or not any(header := rows[self.header]):
            raise Error(f"header={file.header} points to an empty row. Count the rows from 1.")
        below = [index for index in range(self.header + 1, len(rows)) if any(rows[index])]
        if (file.skip or 0) > len(below):
            raise Error(f"skip={file.skip} is more than the {len(below)} rows below the names.")
        self.start = 1 + (below[file.skip - 1] if file.skip else self.header)
        data = [rows[index] for index in below[file.skip or 0 :]]
        if file.skip is None:
            _refuse_units(data, MISSING | set(map(str, file.missing)))
        data = data[: len(data) - (file.footer or 0)] or data
        self.columns = list(zip_longest(*data, fillvalue=""))  # of the sample
        self.width = len(data[0]) if data else len(header)  # a delimiter may trail the names alone, or the data alone
        if len(self.columns) == self.width == len(header) + 1 and any(self.columns[-1]):
            is_named = may_have_row_names and len(set(self.columns[0])) == len(data)
            header = ["", *header] if is_named else header  # R writes no field above the names of its rows
        if any(header[self.width :]) or any(map(any, self.columns[len(header) :])):
            self.width = len(header)
        named = [
            (place, " ".join(unicodedata.normalize("NFC", cell).split()) or f"column{place + 1}")
            for place, (cell, column) in enumerate(zip_longest(header, self.columns[: len(header)], fillvalue=""))
            if cell or any(column)
        ]
        self.names, self.places = [name for _, name in named], {name: place for place, name in named}
        # A row of totals has its label in the first column, or in the first that holds words.
        worded = (place for place, column in enumerate(self.columns[: self.width]) if any(map(is_word, column[:9])))
        self.label_places = {named[0][0], next(worded, named[0][0])}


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
        return widest
    above = next((index for index in reversed(range(header)) if any(rows[index])), None)
    if above is not None and _names_some_of(rows[above], rows[header]):
        return above
    if all(is_number(cell) for cell in rows[header] if cell) and _filled(rows[header]) > 1:
        raise Error(
            f"Row {header + 1} holds numbers where the column names should be. Add a row of names, "
            f"or pass header={header + 1} if these are the names."
        )
    return header


def _names_some_of(above: Row, row: Row) -> bool:
    """Whether a sparse row is a header with unnamed columns, and not a title over names such as 2001 and 2002."""
    if any(map(is_number, above)) or len(above) < len(row) - 1:
        return False
    values = [cell for cell in row if cell and not is_word(cell)]
    years = [int(cell) for cell in values if len(cell) == 4 and cell.isdecimal()]
    if len(years) == len(values) > 1 and all(abs(after - before) <= 10 for before, after in pairwise(years)):
        return False
    names_the_last = len(above) == len(row) and bool(above[-1])
    return names_the_last or (_filled(above) > 1 and bool(values))


def _refuse_units(data: Sequence[Row], missing: set[str]) -> None:
    """A first row with words above several columns of numbers, and no number itself, is part of the header."""
    if len(data) < 3 or any(map(is_number, data[0])):
        return
    words = [
        cell
        for cell, *others in zip(*data)
        if cell not in missing and any(map(is_number, others)) and all(map(is_number, set(others) - missing))
    ]
    if len(words) > 1:
        raise Error(
            f"The row below the names holds words, such as '{words[0]}', above columns of numbers. Pass skip=1 "
            "to leave out a row of units, header= with its number if it holds the names, or skip=0 to keep it."
        )
