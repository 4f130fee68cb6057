"""The files of a path, glob or folder, batch by batch."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from betahat.data.columns import evened, is_enum_field, kind_of
from betahat.data.table import check_name
from betahat.errors import Error, check_option, listed
from betahat.files.blocks import UNPACKERS
from betahat.files.cells import Cells
from betahat.files.columnar import Feather, Parquet
from betahat.files.delimited import Delimited
from betahat.files.excel import Workbook
from betahat.files.file import PARQUET, File, PathLike, as_file
from betahat.files.options import with_options
from betahat.files.reader import Reader, Tables
from betahat.files.readstat import ReadStat
from betahat.files.stata import Stata

BATCH_VALUES = 1 << 21  # 16 MB of float64
_READERS: dict[str, Callable[[Path, File], Reader]] = {
    **dict.fromkeys(["csv", "tsv", "txt", "tab"], Delimited),
    **dict.fromkeys([ending[1:] for ending in PARQUET], Parquet),
    **dict.fromkeys(["feather", "arrow", "arrows", "ipc"], Feather),
    **dict.fromkeys(["xlsx", "xlsm", "xlsb", "xls", "ods"], Workbook),
    "dta": Stata,
    **dict.fromkeys(["sav", "zsav"], partial(ReadStat, function="read_sav")),
    "sas7bdat": partial(ReadStat, function="read_sas7bdat"),
    "xpt": partial(ReadStat, function="read_xport"),
}
_OPTIONS_FOR_SOME = {
    "delimiter": (Delimited,),
    "sheet": (Workbook,),
    **dict.fromkeys(["header", "skip", "footer", "dates"], (Delimited, Workbook)),
}
_NAME_ENCODING = "Name its encoding: encoding='cp1252' for most files from Western Windows."
_KINDS = {"number": "numbers", "text": "text", "date": "dates", "other": "other values"}


class Batch(NamedTuple):
    table: Any  # a pyarrow.Table of the columns asked for, in that order
    path: Path
    progress: float  # the share of all the files' bytes that has been read


class Piece(NamedTuple):
    batches: Iterator[Batch]  # decoded as they are asked for
    values: int  # how many they hold, if any thread may go through them at any time; otherwise 0


class Stream:
    """A path, glob, folder or `File`, which can be read any number of times, and but for a workbook in batches.

    A column keeps its kind (numbers, text or dates) from batch to batch, but not its width: int32 may be
    followed by int64 or float64, and a column of text cells has Arrow's null type until its first value.
    """

    def __init__(self, data: PathLike | File) -> None:
        self.file = as_file(data)
        self.paths = self.file.paths()
        self._first, self._warned = _open(self.paths[0], self.file), set[str]()
        self.names, self.can_seek = self._names_in(self.paths[0], self._first), self._first.can_seek
        self._known = Counter(self.names)
        self.labels = {name: label for name, label in self._first.labels.items() if label}
        self._check_names([*self.file.text, *self.file.destring])
        self._partitions, folders = {}, list(map(self.file.partitions, self.paths))
        for name in self.names[len(self._first.names) :]:
            cells, texts = Cells(self.file, {name}), pa.array([each.get(name) or None for each in folders], pa.string())
            typed = cells.convert(name, texts.fill_null(""))
            self._partitions[name] = texts if typed.type == pa.string() else typed  # a folder region=NA is no gap

    def batches(self, columns: Sequence[str] | None, as_text: Sequence[str] = (), values: int = 0) -> Iterator[Batch]:
        """At least one batch of each file. `as_text` names columns that are known to turn to text."""
        for piece in self.pieces(columns, as_text, values):
            yield from piece.batches

    def pieces(
        self, columns: Sequence[str] | None, as_text: Sequence[str] = (), values: int = 0, run_values: int = 0
    ) -> Iterator[Piece]:
        """The batches of each file, of about so many `values`; or their runs of `run_values`, if the format allows."""
        names = list(dict.fromkeys(columns or self.names))
        self._check_names(names)
        stored = [name for name in names if name not in self._partitions] or self.names[:1]
        cells = Cells(self.file, self._warned, as_text)
        first_seen: dict[str, tuple[str, Path]] = {}
        sizes = [path.stat().st_size for path in self.paths]
        done, total = 0, sum(sizes)

        def checked(tables: Tables, number: int, before: int) -> Iterator[Batch]:
            with reading(path := self.paths[number]):
                for table, share in tables:
                    folders = self._partitions.keys() & names
                    given = {name: pa.repeat(self._partitions[name][number], len(table)) for name in folders}
                    columns = {
                        name: given[name] if name in given else evened(table[name], is_enum_field(table.field(name)))
                        for name in names
                    }
                    table = with_options(pa.table(columns, metadata=table.schema.metadata), self.file, cells.decimal)
                    if len(self.paths) > 1:  # a file's own reader holds each column to one kind
                        _check_kinds(table, path, first_seen)
                    yield Batch(table, path, (before + share * sizes[number]) / total)

        for number, path in enumerate(self.paths):
            reader = _open(path, self.file) if number else self._first
            with reading(path):
                self._check_same_columns(self._names_in(path, reader))
            runs = reader.runs(stored, run_values) if run_values else []
            in_turn = reader.tables(stored, cells, values or BATCH_VALUES)
            yield from (Piece(checked(tables, number, done), count) for tables, count in runs or [(in_turn, 0)])
            done += sizes[number]

    def _names_in(self, path: Path, reader: Reader) -> list[str]:
        return [*reader.names, *(name for name in self.file.partitions(path) if name not in reader.names)]

    def _check_names(self, names: Sequence[str]) -> None:
        for name in names:
            check_name(name, self._known, f"'{self.paths[0]}'")
            if "\ufffd" in name:
                raise Error(f"In '{self.paths[0]}', the name '{name}' is not UTF-8. {_NAME_ENCODING}")

    def _check_same_columns(self, names: Sequence[str]) -> None:
        if sorted(names) != sorted(self.names):
            lacking, added = sorted({*self.names} - {*names}), sorted({*names} - {*self.names})
            faults = [f"{verb} {listed(each)}" for verb, each in (("lacks", lacking), ("adds", added)) if each]
            raise Error(
                f"Its columns differ from those of '{self.paths[0]}': it {' and '.join(faults) or 'repeats one'}. "
                "Give the files the same columns, or narrow the glob."
            )


def _open(path: Path, file: File) -> Reader:
    compressed = path.suffix.lower() in UNPACKERS
    ending = (Path(path.stem).suffix or ".csv" if compressed else path.suffix)[1:].lower()
    ending = file.format or ending or ("parquet" if Path(file.path).expanduser().is_dir() else "")
    with reading(path):
        if file.format is not None:
            check_option("format", ending, _READERS)
        if ending not in _READERS:
            raise Error(f"Its ending is none of {listed(_READERS, 30)}. Rename it, or pass format='csv' or the like.")
        if compressed and _READERS[ending] not in (Delimited, Stata):
            raise Error("Only text and Stata files are read compressed. Unpack it first.")
        for option, readers in _OPTIONS_FOR_SOME.items():
            if getattr(file, option) is not None and _READERS[ending] not in readers:
                raise Error(f"The option {option}= does not apply to a .{ending} file. Leave it out.")
        if not path.stat().st_size:
            raise Error("It is empty. Export or download it again.")
        return _READERS[ending](path, file)


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Make whatever goes wrong in reading a file an `Error` that names it."""
    try:
        yield
    except Error as error:
        error.args = (f"Cannot read '{path}'. {error}",)
        raise
    except MemoryError, Warning, KeyboardInterrupt, SystemExit, GeneratorExit:
        raise
    except BaseException as error:  # each library has its own exceptions, and a panic in Rust is no `Exception`
        said = str(error).strip().rstrip(".") or type(error).__name__
        if isinstance(error, UnicodeError) or "requested encoding" in said:
            cause = f"Its text is not in the expected encoding ({said}). {_NAME_ENCODING}"
        elif isinstance(error, PermissionError | FileNotFoundError | NotImplementedError) or "password" in said.lower():
            cause = f"{said}."
        else:
            cause = f"Its reader says: {said}. If it is truncated, copy it again; if it is misnamed, pass format=."
        raise Error(f"Cannot read '{path}'. {cause}") from error


def _check_kinds(table: Any, path: Path, first_seen: dict[str, tuple[str, Path]]) -> None:
    for name, column in zip(table.column_names, table.columns):
        if column.null_count < len(column):
            kind = kind_of(pa.array([], column.type.value_type) if pa.types.is_dictionary(column.type) else column)
            expected, where = first_seen.setdefault(name, (kind, path))
            if kind != expected:
                raise Error(
                    f"Column '{name}' holds {_KINDS[kind]}, but {_KINDS[expected]} in '{where}'. "
                    f"Store it alike in both, or pass text=[{name!r}] or destring=[{name!r}]."
                )
