"""What a table shows, apart from any file format."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.errors import Error, check_whole
from betahat.inference.distributions import check_probability

STAR_LEVELS = (0.10, 0.05, 0.01)
MOST_ROWS, MOST_CELLS = 20_000, 200_000  # of a table made for reading


@dataclass(slots=True)
class Number:
    """A number with its rounding, so that a spreadsheet can hold it whole and show it rounded."""

    value: float
    decimals: int = 3
    stars: str = ""
    bracketed: bool = False
    scientific: bool = False

    @property
    def digits(self) -> str:
        if math.isnan(self.value):
            return "."
        return f"{self.value:z,.{self.decimals}{'e' if self.scientific else 'f'}}"


class Whole(Number):
    """A whole number that may be a year or an id, and so has no commas."""

    __slots__ = ()

    @property
    def digits(self) -> str:
        return f"{self.value:z.0f}"


class Interval(NamedTuple):
    lower: Number
    upper: Number


class InParentheses(str):
    """The note that says what stands in parentheses. A format that writes brackets instead rewords it."""

    @staticmethod
    def of(what: str) -> InParentheses:
        return InParentheses(f"{what} in parentheses.")


Cell = str | Number | Interval  # a str is always plain text, never markup or a formula
type Row = Sequence[Cell]


@dataclass(frozen=True)
class Grid:
    """Rows of equal length, with a rule below the header and between the sections."""

    header: Sequence[Row]
    sections: Sequence[Sequence[Row]]
    title: str = ""
    notes: Sequence[str] = ()
    stubs: int = 1  # the leading columns, which hold labels and are set to the left
    worded: frozenset[int] = frozenset()  # later columns of text, which are set to the left too

    def is_left(self, column: int) -> bool:
        return column < self.stubs or column in self.worded

    @property
    def blocks(self) -> list[Sequence[Row]]:
        """The header and each section that has rows."""
        return [block for block in (self.header, *self.sections) if block]

    @property
    def rows(self) -> list[Row]:
        return [row for block in self.blocks for row in block]

    def overhangs(self) -> list[int]:
        """For each column, the most characters that follow a number's last digit."""
        return [max(len(parts(cell)[1]) for cell in column) for column in zip(*self.rows)]


def parts(cell: Cell) -> tuple[str, str]:
    """A cell's text, and the stars or bracket that hang to its right so that digits line up."""
    if isinstance(cell, str):
        return one_line(cell), ""
    if isinstance(cell, Interval):
        return f"[{cell.lower.digits}, {cell.upper.digits}", "]"
    return (f"({cell.digits}", ")") if cell.bracketed else (cell.digits, cell.stars)


def one_line(text: str) -> str:
    """The text with a space for each line break or control character, which no format can hold in a cell."""
    return "".join(char if char.isprintable() else " " for char in text)


def rounded(value: float, digits: int | None, stars: str = "", bracketed: bool = False) -> Number:
    """With `digits` None: three decimals, fewer for large numbers, and more where they would show 0.000."""
    size = abs(value := float(value))
    if digits is not None:
        return Number(value, check_whole("digits", digits, 0, 17), stars, bracketed)
    if size and math.isfinite(size) and not 1e-5 <= size < 1e13:
        return Number(value, 2, stars, bracketed, scientific=True)
    decimals = 0 if size >= 1e4 else 1 - math.floor(math.log10(size)) if 0 < size < 1e-3 else 3
    return Number(value, decimals, stars, bracketed)


def star_levels(levels: Sequence[float] | bool | None) -> list[float]:
    """The p-values that earn one star, two and so on."""
    if levels is None or isinstance(levels, bool):
        return list(STAR_LEVELS) if levels else []
    if not isinstance(levels, list | tuple):
        raise Error(f"stars must be a list of p-values, such as {STAR_LEVELS}, or False, not {levels!r}.")
    return sorted({check_probability("stars", level) for level in levels}, reverse=True)


def stars_for(p: float, levels: Sequence[float]) -> str:
    return "*" * sum(bool(p < level) for level in levels)


def star_legend(levels: Sequence[float]) -> list[str]:
    legend = ", ".join(
        f"{'*' * count} p < {level:{'.2f' if level == round(level, 2) else 'g'}}"
        for count, level in enumerate(levels, 1)
    )
    return [f"{legend} (two-sided)."] if levels else []


def spelled_level(level: object) -> str:
    """2001 for 2001.0, and a date without its midnight."""
    if isinstance(level, np.datetime64):
        return str(np.datetime_as_string(level, unit="auto"))
    if isinstance(level, float | np.floating):
        return str(level).removesuffix(".0")
    return str(level).removesuffix(" 00:00:00") if isinstance(level, datetime.datetime) else str(level)
