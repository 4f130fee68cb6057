"""Columns of text cells as numbers, dates, Booleans or text."""

import re
from bisect import bisect
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from betahat.data import spelling
from betahat.errors import Error, warn
from betahat.files.file import File

_ISO = "ISO"
_DATE_FORMATS = ("%Y/%m/%d", "%d%b%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y")
_LOOKS_LIKE_DATE = re.compile(r"(?=\d|[A-Za-z]{3} )(?=.*\d{4})\w{1,4}[-/. ]?\w{1,3},?[-/. ]?\d{1,4}([ T].*)?").fullmatch
_OFFSET = r"(:[0-9.]+)(?:Z|[-+]\d\d:?\d\d)$"
# What float64 would spoil: more digits than it holds, and a CUSIP such as 38259E10.
_CODE = "^(?:-?[0-9]{17,}|[0-9]{4,}E[0-9]+)$"


class TurnedToText(Error):
    """A column's later cells do not fit the type of its earlier ones."""

    column = ""


class Cells:
    """Gives each column a type at its first values, and holds later batches and files to that type."""

    def __init__(self, file: File, warned: set[str], as_text: Iterable[str] = ()) -> None:
        """`warned` holds the columns that have had their warning, in this reading or an earlier one."""
        self.missing = [*spelling.MISSING, *map(str, file.missing)]
        self.kinds = dict.fromkeys([*file.destring, *as_text], "text")
        self._file, self._warned = file, warned
        self._date_formats: dict[str, str] = {}
        self._with_na: set[str] = set()
        self.begin_file(set(), plain_points=True)

    def begin_file(self, marks_shown: set[str], plain_points: bool) -> None:
        """Settle the decimal mark. With `plain_points`, as between commas, 1.234 is a fraction by default."""
        if plain_points and "." in marks_shown:
            marks_shown = {"."}
        self.decimal = self._file.decimal or (min(marks_shown) if len(marks_shown) == 1 else None)
        self._points_are_decimal = self.decimal == "." or (plain_points and not self.decimal)
        self._marks: dict[str, str] = {}  # by column, where the file as a whole shows none
        self.rows_read = 0

    def takes_floats(self, name: str, has_fractions: bool) -> bool:
        """Whether a parser may try the column as float64, with the mark `decimal` or a point."""
        is_guessed = has_fractions and name not in self.kinds and not self._file.dates and name not in self._file.text
        is_marked = self.decimal or self._points_are_decimal or self._marks.get(name) == "."
        return bool(is_marked) and (is_guessed or self.kinds.get(name) == "fractions")

    def convert(self, name: str, cells: Any) -> Any:
        """Cells of text or bytes in their column's type, which is null while all have been missing."""
        if cells.type == pa.float64():  # the parser has read them, on the word of `takes_floats`
            self.kinds[name] = "fractions"
            return cells
        kind, is_text = self.kinds.get(name), name in self._file.text
        if kind in (None, "whole") and not (is_text or self._file.missing or self._file.dates):  # before any trimming
            whole = spelling.cast_or_none(cells, pa.int64())
            if whole and not _has_padding(cells):
                self.kinds[name] = "whole"
                return whole
        if (cells := spelling.cast_or_none(cells, pa.string())) is None:
            raise UnicodeError(f"column '{name}' is not UTF-8")
        if is_text:
            return spelling.blanked(cells, [""])
        values = spelling.blanked(cells, self.missing)
        if values.null_count and kind in (None, "text") and spelling.holds(pc.equal(cells, "NA")):
            self._with_na.add(name)
        if kind != "text":
            if values.null_count == len(values):
                return pa.nulls(len(values))
            family = "numbers" if kind in ("whole", "fractions") else kind
            order = ["dates", "numbers", "Booleans"] if self._file.dates else ["numbers", "Booleans", "dates"]
            for each in [family] if family else order:
                typed = self._read_as(each, name, values)
                if typed is not None:
                    numbers = "whole" if pa.types.is_integer(typed.type) and kind != "fractions" else "fractions"
                    self.kinds[name] = numbers if each == "numbers" else each
                    return typed
            if family:
                raise self._turned_to_text(name, values, family)
        self.kinds[name] = "text"
        if name in self._with_na - self._warned - {*self._file.destring} and "NA" not in self._file.missing:
            self._warned.add(name)  # NA is also a ticker, a country and a region
            warn(
                f"Column '{name}' holds text, and NA in it was read as missing. "
                f"To keep it, pass text=[{name!r}]; if it does mean missing, pass missing=['NA']."
            )
        # A no-break space looks like a space, and would make a level of its own.
        return values if pc.all(pc.string_is_ascii(values)).as_py() else pc.replace_substring(values, "\u00a0", " ")

    def _read_as(self, family: str, name: str, values: Any) -> Any:
        """The values as numbers, dates or Booleans; None if any is not one."""
        if family == "Booleans":
            return spelling.cast_or_none(values, pa.bool_()) if _first_value(values).isalpha() else None
        return (self._numbers if family == "numbers" else self._dates)(name, values)

    def _numbers(self, name: str, values: Any) -> Any:
        if not spelling.is_number(_first_value(values)):
            return None
        measured = self.kinds.get(name) == "fractions"
        if not measured and _has_padding(values):
            return None
        mark = self.decimal or self._marks.get(name)
        is_plain = mark == "." or (not mark and self._points_are_decimal)
        numbers = spelling.cast_or_none(values, pa.int64(), *[pa.float64()] * is_plain)
        if numbers is None:
            if all(spelling.holds(spelling.misfits(values, each)) for each in mark or ".,"):
                return None
            mark = mark or spelling.likeliest_mark(values, name)
            if spelling.holds(pc.match_substring_regex(values, "[.,]")):
                self._marks[name] = mark
            values = spelling.in_plain_digits(values, mark)
            numbers = spelling.cast_or_none(values, pa.int64(), pa.float64())
        return None if not measured and pa.types.is_floating(numbers.type) and _has_codes(values) else numbers

    def _dates(self, name: str, values: Any) -> Any:
        known = self._date_formats.get(name)
        formats = [known] if known else [self._file.dates] if self._file.dates else []
        if not known and _LOOKS_LIKE_DATE(_first_value(values)):
            formats += [_ISO] if self._file.dates else [_ISO, *_DATE_FORMATS]
        if len(formats) > 1:  # an id of digits may look like a date too, and each try on all of them is slow
            formats = [each for each in formats if _as_dates(values.drop_null()[:1], each) is not None]
        fitting = {each: dates for each in formats if (dates := _as_dates(values, each)) is not None}
        if not fitting or (len(fitting) > 1 and not self._file.dates):
            return None  # 01/02/2024 fits two formats, and so stays text
        self._date_formats[name] = next(iter(fitting))
        return fitting[self._date_formats[name]]

    def _turned_to_text(self, name: str, values: Any, family: str) -> TurnedToText:
        def fails(row: int) -> bool:
            return values[: row + 1].null_count <= row and self._read_as(family, name, values[: row + 1]) is None

        value = values[low := bisect(range(len(values) - 1), False, key=fails)].as_py()
        error = TurnedToText(
            f"Column '{name}' holds {family} at first, but '{value}' in data row {self.rows_read + low + 1:,}. "
            f"Correct it, or pass missing=[{value!r}] if it means missing, text=[{name!r}] for codes, "
            "or footer= for rows below the table."
        )
        error.column = name
        return error


def _first_value(values: Any) -> str:
    return str(values[0].as_py() or values.drop_null()[0].as_py())


def _has_padding(cells: Any) -> bool:
    """Whether a cell has a leading zero, as ids do. The pattern is slow, so it sees few of them."""
    long = pc.greater(pc.binary_length(cells), 1)
    suspects = cells.filter(pc.and_(long, pc.starts_with(cells, "0")) if spelling.holds(long) else long)
    return spelling.holds(pc.match_substring_regex(suspects, "^0[0-9xX]"))


def _has_codes(cells: Any) -> bool:
    return not spelling.holds(pc.match_substring(cells, ".")) and spelling.holds(pc.match_substring_regex(cells, _CODE))


def _as_dates(values: Any, form: str) -> Any:
    if form == _ISO:
        # The local time, since in UTC the last evening of a year would fall in the next.
        dates = spelling.cast_or_none(values, pa.date32(), pa.timestamp("us"))
        return dates or spelling.cast_or_none(pc.replace_substring_regex(values, _OFFSET, r"\1"), pa.timestamp("us"))
    import pandas as pd

    # Arrow's own strptime would take 31 February for a day in March.
    distinct = pc.unique(values).drop_null()
    try:
        dates = pd.to_datetime(distinct.to_pandas(), format=form)
    except ValueError, re.error:
        return None
    return pa.array(dates.dt.as_unit("us")).take(pc.index_in(values, distinct))
