"""A path or glob, with the options that say how to read it."""

import codecs
import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from betahat.errors import Error, check_option, check_whole, suggestion

PathLike = str | os.PathLike[str]
PARQUET = (".parquet", ".parq", ".pq")
_HIDDEN = ("_", ".", "~$")


@dataclass(frozen=True)
class File:
    """A path or glob with its read options, for any call that takes a path.

    Most files need no option. Where one is ambiguous, the error names the option that settles it.

    Parameters
    ----------
    path : str or path
        A file, a glob such as ``"returns/*.csv"``, or a folder of Parquet files.
    format : str, optional
        The usual ending of the file's format, such as ``"csv"``, where its name does not show it.
    encoding : str, optional
        Such as ``"cp1252"``. By default UTF-8, or Latin-1 in the formats of Stata 13 and before.
    delimiter : str, optional
        The character between fields. By default a comma, semicolon, tab or bar, whichever fits.
    decimal : {".", ","}, optional
        The decimal mark. The other one then separates thousands.
    header : int, optional
        The line or sheet row that holds the column names, counted from 1.
    skip : int, optional
        Rows to leave out just below the names, such as a row of units.
    footer : int, optional
        Rows to leave out at the end, such as totals or notes. 0 keeps rows that only look like them.
    sheet : str or int, optional
        A workbook's sheet, by name, or counted from 1 among those that are not hidden.
    missing : list, optional
        More spellings or numbers that mean missing, such as ``["C", -99]``.
    text : list of str, optional
        Columns to keep as written.
    destring : list of str, optional
        Columns to turn into numbers as `destring` does, such as those with ``$1,200`` or ``(3.5)``.
    dates : str, optional
        The format of dates, such as ``"%d/%m/%Y"``.

    Examples
    --------
    >>> bh.File("export.csv", decimal=",", footer=1).decimal
    ','
    """

    path: PathLike
    _: KW_ONLY
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None
    skip: int | None = None
    footer: int | None = None
    sheet: str | int | None = None
    missing: Sequence[str | float] = ()
    text: Sequence[str] = ()
    destring: Sequence[str] = ()
    dates: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise Error(f"A path must be text or a pathlib.Path, not {type(self.path).__name__}.")
        for option in ("missing", "text", "destring"):
            object.__setattr__(self, option, tuple(as_list(getattr(self, option))))
        for option, least in (("header", 1), ("skip", 0), ("footer", 0)):
            if getattr(self, option) is not None:
                check_whole(option, getattr(self, option), least, 10_000)
        if self.decimal is not None:
            check_option("decimal", self.decimal, (".", ","))
        if self.delimiter is not None and self.delimiter not in [chr(n) for n in range(1, 128) if n not in b'"\r\n']:
            raise Error(f"delimiter must be one ASCII character, such as ';', not {self.delimiter!r}.")
        if self.dates is not None and "%y" not in str(self.dates).lower():
            raise Error(f"dates must be a format with a year, such as '%d/%m/%Y', not {self.dates!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError, TypeError:
            raise Error(f"encoding={self.encoding!r} is not known. Try 'utf-8' or 'cp1252'.") from None

    def paths(self) -> list[Path]:
        """The file itself, or else the files of the glob or the folder in natural order."""
        pattern = os.path.expanduser(self.path)
        if os.path.isfile(pattern):
            return [Path(pattern)]
        if os.path.isdir(pattern):
            matches = _parquet_in(pattern)
        elif os.path.exists(pattern):
            raise Error(f"'{self.path}' is a pipe or a device, which cannot be read twice. Save it as a file.")
        else:  # Spark writes a folder where others write a file
            matches = [Path(match) for match in glob.glob(pattern, recursive=True)]
            matches += [each for match in matches if match.suffix in PARQUET for each in _parquet_in(match)]
        # Writers mark their drafts and notes so. One that the pattern spells out is meant.
        meant = [part for part in Path(pattern).parts if part.startswith(_HIDDEN)]
        hidden = {part for path in matches for part in path.parts if part.startswith(_HIDDEN) and part not in meant}
        hidden -= {part for each in meant for part in fnmatch.filter(hidden, each)}
        if paths := {path for path in matches if path.is_file() and hidden.isdisjoint(path.parts)}:
            return sorted(paths, key=_natural)
        if os.path.isdir(pattern):
            example = os.path.join(self.path, "*.csv")
            raise Error(f"'{self.path}' is a folder with no Parquet files. Name a file, or a glob such as '{example}'.")
        if glob.escape(pattern) != pattern:
            raise Error(f"No file matches '{self.path}'. Check the folder and the pattern.")
        folder, name = os.path.split(pattern)
        others = sorted(glob.glob("*.*", root_dir=folder or None))
        raise Error(f"There is no file '{self.path}'. {suggestion(name, others, 'files in that folder')}")

    def partitions(self, path: Path) -> dict[str, str]:
        """The values that folders such as year=2001 give to one of the `paths`."""
        given = Path(os.path.expanduser(self.path))
        folders = path.parts[len(given.parts) if path.is_relative_to(given) else 0 : -1]
        pairs = (part.replace("__HIVE_DEFAULT_PARTITION__", "").partition("=") for part in folders)
        return {unquote(name): unquote(value) for name, equals, value in pairs if name and equals}


def _parquet_in(folder: PathLike) -> list[Path]:
    if Path(folder, "_delta_log").exists():
        raise Error(f"'{folder}' is a Delta table, whose files hold deleted rows too. Pass polars.scan_delta(path).")
    found = (Path(folder, name) for name in glob.glob("**", root_dir=folder, recursive=True))
    return [path for path in found if path.suffix.lower() in (*PARQUET, "")]  # Hive's have no ending


def _natural(path: Path) -> tuple[list[list[Any]], Path]:
    """A sort key under which part.2 comes before part.10."""
    pieces = [re.split("([0-9]+)", part) for part in path.parts]
    return [[int(each) if place % 2 else each for place, each in enumerate(part)] for part in pieces], path


def as_list(values: Any) -> list[Any]:
    """One name or several, as a list."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def is_file(data: object) -> bool:
    """Whether a `data` argument is a path, a glob or a `File`."""
    return isinstance(data, (str, File)) or hasattr(type(data), "__fspath__")


def as_file(data: PathLike | File) -> File:
    return data if isinstance(data, File) else File(data)
