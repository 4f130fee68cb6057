"""Columns of text cells as numbers, dates, Booleans or text."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat.errors import Error, warn
from betahat.files import spelling
from betahat.files.file import File

_ISO = "ISO"
_DATE_FORMATS = (
    "%Y/%m/%d",
    "%d%b%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
)
_LOOKS_LIKE_DATE = re.compile(r"(?=\d|[A-Za-z]{3} )(?=.*\d{4})\w{1,4}[-/. ]?\w{1,3},?[-/. ]?\d{1,4}([ T].*)?").fullmatch
_OFFSET = r"(:[0-9.]+)(?:Z|[-+]\d\d:?\d\d)$"
_PADS = np.isin(np.arange(256), list(b"0123456789xX"))  # bytes that make an id of a cell that starts with 0
# What float64 would spoil: more digits than it holds, and a CUSIP such as 38259E10.
_CODE = "^(?:-?[0-9]{17,}|[0-9]{4,}E[0-9]+)$"


class TurnedToText(Error):
    """A column's later cells do not fit the type of its earlier ones."""

    column = ""


class Cells:
    """Gives each column a type at its first values, and holds later batches and files to that type."""

    def __init__(self, file: File) -> None:
        self.missing = (*spelling.MISSING, *map(str, file.missing))
        self.kinds: dict[str, str] = dict.fromkeys(file.destring, "text")
        self._file = file
        self._date_formats: dict[str, str] = {}
        self._warned: set[str] = set()
        self.begin_file(set(), plain_points=True)

    def begin_file(self, marks_shown: set[str], plain_points: bool) -> None:
        """Settle the decimal mark. With `plain_points`, as between commas, 1.234 is a fraction by default."""
        if plain_points and "." in marks_shown:
            marks_shown = {"."}
        self.decimal = self._file.decimal or (min(marks_shown) if len(marks_shown) == 1 else None)
        self._points_are_decimal = self.decimal == "." or (plain_points and not self.decimal)
        self._marks: dict[str, str] = {}  # by column, where the file as a whole shows none
        self._first_row = 1

    def advance(self, rows: int) -> None:
        self._first_row += rows

    def plain_kind(self, name: str, guess: str | None) -> str | None:
        """'whole' or 'fractions', if a parser may try the column as such, with the mark `decimal` or a point."""
        kind = self.kinds.get(name, None if self._file.dates or name in self._file.text else guess)
        marked = self.decimal or self._points_are_decimal or self._marks.get(name) == "."
        return kind if kind == "whole" or (kind == "fractions" and marked) else None

    def convert(self, name: str, cells: Any) -> Any:
        """The cells in their column's type, which is null while all have been missing."""
        if cells.type != pa.string():  # the parser has read it, on the word of `plain_kind`
            self.kinds[name] = "whole" if cells.type == pa.int64() else "fractions"
            return cells
        if name in self._file.text:
            return spelling.blanked(cells, [""])
        kind = self.kinds.get(name)
        if kind in (None, "whole") and not self._file.missing and self._file.dates is None:
            whole = spelling.cast_or_none(cells, pa.int64())
            if whole is not None and len(whole) > whole.null_count and not _has_padding(cells):
                self.kinds[name] = "whole"
                return whole
        values = spelling.blanked(cells, self.missing)
        if kind != "text":
            if values.null_count == len(values):
                return pa.nulls(len(values))
            readers: dict[str, Callable[[str, Any], Any]] = {
                "numbers": self._numbers,
                "Booleans": _booleans,
                "dates": self._dates,
            }
            family = "numbers" if kind in ("whole", "fractions") else kind
            order = ["dates", "numbers", "Booleans"] if self._file.dates else list(readers)
            for each in [family] if family else order:
                typed = readers[each](name, values)
                if typed is not None:
                    numbers = "whole" if pa.types.is_integer(typed.type) and kind != "fractions" else "fractions"
                    self.kinds[name] = numbers if each == "numbers" else each
                    return typed
            if family:
                raise self._turned_to_text(name, values, family, readers[family])
        self.kinds[name] = "text"
        self._warn_of_codes(name, cells, values)
        # A no-break space looks like a space, and would make a level of its own.
        return values if pc.all(pc.string_is_ascii(values)).as_py() else pc.replace_substring(values, "\u00a0", " ")

    def _numbers(self, name: str, values: Any) -> Any:
        if not spelling.is_number(_first_value(values)):
            return None
        measured = self.kinds.get(name) == "fractions"
        if not measured and _has_padding(values):
            return None
        mark = self.decimal or self._marks.get(name)
        whole = spelling.cast_or_none(values, pa.int64())
        if whole is not None:
            return whole
        plain = mark == "." or (not mark and self._points_are_decimal)
        numbers = spelling.cast_or_none(values, pa.float64()) if plain else None
        if numbers is None:
            if not mark and all(spelling.holds(spelling.misfits(values, each)) for each in ".,"):
                return None
            mark = mark or spelling.likeliest_mark(values, name)
            if spelling.holds(spelling.misfits(values, mark)):
                return None
            if spelling.holds(pc.match_substring_regex(values, "[.,]")):
                self._marks[name] = mark
            values = spelling.in_plain_digits(values, mark)
            numbers = spelling.cast_or_none(values, pa.int64(), pa.float64())
        if not measured and pa.types.is_floating(numbers.type) and _has_codes(values):
            return None
        return numbers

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

    def _turned_to_text(self, name: str, values: Any, family: str, reader: Callable[[str, Any], Any]) -> TurnedToText:
        # Halve the range down to the first cell that does not fit.
        low, high = 0, len(values)
        while high - low > 1:
            middle = (low + high) // 2
            part = values[low:middle]
            fits = part.null_count == len(part) or reader(name, part) is not None
            low, high = (middle, high) if fits else (low, middle)
        value = values[low].as_py()
        error = TurnedToText(
            f"Column '{name}' holds {family} at first, but '{value}' in data row {self._first_row + low:,}. "
            f"Correct it, or pass missing=[{value!r}] if it means missing, or text=[{name!r}] for codes."
        )
        error.column = name
        return error

    def _warn_of_codes(self, name: str, cells: Any, values: Any) -> None:
        """NA is also a ticker, a country and a region."""
        if name in self._warned or not values.null_count or not spelling.holds(spelling.is_among(cells, ["NA"])):
            return
        if pc.all(pc.match_substring_regex(pc.unique(values), "^[A-Z][A-Z.]{1,5}$")).as_py():
            self._warned.add(name)
            warn(f"Column '{name}' holds codes, and NA was read as missing. To keep it, pass text=[{name!r}].")


def _first_value(values: Any) -> str:
    return str(values[0 if values[0].is_valid else spelling.first(values.is_valid())].as_py())


def _has_padding(cells: Any) -> bool:
    """Whether a cell has a leading zero, as ids do."""
    # On Arrow's buffers, since a pattern would take longer than parsing the numbers does.
    for chunk in getattr(cells, "chunks", [cells]):
        offsets = np.frombuffer(chunk.buffers()[1], np.int32, len(chunk) + 1, 4 * chunk.offset)
        text = np.frombuffer(chunk.buffers()[2], np.uint8)
        starts = offsets[:-1][np.diff(offsets) > 1]
        second = text[starts[text.take(starts) == ord("0")] + 1]
        if _PADS[second].any():
            return True
    return False


def _has_codes(cells: Any) -> bool:
    if any(spelling.holds(pc.match_substring(part, ".")) for part in (cells[:64], cells)):
        return False
    return spelling.holds(pc.match_substring_regex(cells, _CODE))


def _booleans(name: str, values: Any) -> Any:
    if _first_value(values).lower() not in ("true", "false"):
        return None
    return spelling.cast_or_none(values, pa.bool_())


def _as_dates(values: Any, form: str) -> Any:
    if form == _ISO:
        dates = spelling.cast_or_none(values, pa.date32(), pa.timestamp("us"))
        if dates is not None:
            return dates
        # The local time, since in UTC the last evening of a year would fall in the next.
        return spelling.cast_or_none(pc.replace_substring_regex(values, _OFFSET, r"\1"), pa.timestamp("us"))
    import pandas as pd

    # Arrow's own strptime would take 31 February for a day in March.
    distinct = pc.unique(values).drop_null()
    try:
        dates = pd.to_datetime(distinct.to_pandas(), format=form)
    except (ValueError, re.error):
        return None
    return pa.array(dates.dt.as_unit("us")).take(pc.index_in(values, distinct))
