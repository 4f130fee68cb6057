"""Stata's files. Their rows are records of one width, so the columns used are copied straight out of each block."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from betahat import _core
from betahat.errors import Error
from betahat.files.blocks import UNPACKERS, unpacked
from betahat.files.cells import Cells
from betahat.files.dta import Header
from betahat.files.file import File
from betahat.files.reader import Reader, Tables
from betahat.threads import for_each_column

BLOCK_BYTES = 1 << 20  # stays in cache while each column is copied from it
_FIRST_BYTES = 1 << 23  # the first batch is often wanted only to judge the size of the rest
_MONTHS = {"m": 1, "q": 3, "h": 6}
_FURTHEST = {"ms": 3e14, "D": 3e6, "M": 1e5, "Y": 1e4}  # about 10,000 years


class Stata(Reader):
    def __init__(self, path: Path, file: File) -> None:
        with path.open("rb") as raw, unpacked(raw) as source:
            self._header = header = Header(source)
        self._path, self.can_seek = path, path.suffix.lower() not in UNPACKERS
        self._encoding = file.encoding or ("utf-8" if header.version > 117 else "latin-1")
        self.names, labels = (
            self._texts(pa.array(each, pa.large_binary()), "replace").to_pylist()
            for each in (header.names, header.labels)
        )
        self.labels = dict(zip(self.names, labels))
        self._places = {name: place for place, name in enumerate(self.names)}

    def tables(self, names: Sequence[str], cells: Cells, values: int) -> Tables:
        header, places = self._header, [self._places[name] for name in names]
        kinds = [header.record[place].newbyteorder("=") for place in places]
        # Stata's arithmetic on a byte does not wrap around at 127, and NumPy's would.
        kinds = [np.dtype(np.int64) if kind.kind == "i" else kind for kind in kinds]
        step = max(8 * values // sum(max(kind.itemsize, 8) for kind in kinds), 1)
        second = step if header.rows <= step else min(_FIRST_BYTES // header.record.itemsize + 1, step)
        with ExitStack() as stack:
            threads = range(_core.thread_count() if self.can_seek else 1)
            sources = [stack.enter_context(unpacked(stack.enter_context(self._path.open("rb")))) for _ in threads]
            texts = header.long_texts(sources[0]) if any(header.is_long[place] for place in places) else {}
            for first, last in pairwise([0, *range(second, header.rows, step), header.rows]):
                rows = last - first  # Arrow's allocator has pages ready for them, as NumPy's has not
                stored = dict(zip(places, (np.frombuffer(pa.allocate_buffer(rows * k.itemsize), k) for k in kinds)))
                ends = np.linspace(0, rows, len(sources) + 1, dtype=np.int64).tolist()
                for_each_column(partial(self._copy, stored, first), zip(sources, ends, ends[1:]), rows * len(places))
                columns = for_each_column(partial(self._column, stored, texts), places, rows)
                yield pa.Table.from_arrays(columns, list(names)), last / header.rows if rows else 1.0

    def _copy(self, stored: dict[int, Any], first: int, part: tuple[Any, int, int]) -> None:
        """Fill one thread's part of the columns, whose first row is row `first` of the file."""
        (source, start, stop), record = part, self._header.record
        block = np.empty(min(BLOCK_BYTES // record.itemsize, stop - start) + 1, record)
        fields = [(column, block[str(place)]) for place, column in stored.items()]
        source.seek(self._header.start + (first + start) * record.itemsize)
        for top in range(start, stop, len(block)):
            rows = min(len(block), stop - top)
            if source.readinto(block.view(np.uint8)[: rows * record.itemsize]) < rows * record.itemsize:
                raise Error("It was cut short while it was being read. Copy or save it again.")
            for column, field in fields:
                column[top : top + rows] = field[:rows]

    def _column(self, stored: dict[int, Any], long_texts: dict[bytes, bytes], place: int) -> Any:
        header, values = self._header, stored[place]
        if values.dtype.kind == "V":
            cells = pa.Array.from_buffers(pa.binary(values.itemsize), len(values), [None, pa.py_buffer(values)])
            coded = cells.dictionary_encode()
            levels = coded.dictionary
            if header.is_long[place]:
                levels = pa.array([long_texts[each] for each in levels.to_pylist()], pa.large_binary())
            return self._texts(levels).take(coded.indices)
        # The missing values . and .a to .z are the 27 largest of each type. Before format 113 there was only one.
        if values.dtype.kind == "i":
            missing = values > np.iinfo(header.record[place]).max - (27 if header.version >= 113 else 1)
        else:
            missing = values >= 2.0 ** (127 if values.itemsize == 4 else 1023 if header.version > 105 else 333)
        # A year (%ty) is of more use as its number, and %tC and %tb need calendars that the file does not hold.
        if not (form := re.match(rb"%-?(?:t([cdwmqh])|d)", header.formats[place])):
            return pa.array(values, mask=missing if missing.any() else None)
        counts = np.where(missing, np.nan, values.astype(np.float64))
        unit, name = (form[1] or b"d").decode(), self.names[place]
        if unit == "w":  # every year has 52 weeks, of which the last is long
            return as_times(counts % 52 // 1 * 7, _times(counts // 52, "1960", "Y", name), "D", name)
        return as_times(np.floor(counts) * _MONTHS.get(unit, 1), "1960", {"c": "ms", "d": "D"}.get(unit, "M"), name)

    def _texts(self, fields: Any, errors: str = "strict") -> Any:
        """Each field ends at its first zero byte. They are decoded all at once, since ids may be millions."""
        kept = pc.list_element(pc.split_pattern(fields.cast(pa.large_binary()), b"\0", max_splits=1), 0)
        joined = b"\0".join(kept.to_numpy(zero_copy_only=False)).decode(self._encoding, errors)
        return pa.array(joined.split("\0")[: len(fields)], pa.large_string())


def _times(counts: Any, origin: Any, unit: str, name: str) -> Any:
    if (np.abs(counts) > _FURTHEST[unit]).any():
        raise Error(f"Column '{name}' has a date format, but holds numbers too large for it. Correct its format.")
    steps = np.nan_to_num(counts).astype(f"m8[{unit}]")
    return np.asarray(origin, "datetime64") + np.where(np.isnan(counts), np.array("NaT", steps.dtype), steps)


def as_times(counts: Any, origin: Any, unit: str, name: str) -> Any:
    """Counts of a NumPy unit since the origin, with NaN for missing, as an Arrow array of times."""
    return pa.array(_times(counts, origin, unit, name).astype("M8[ms]" if unit == "ms" else "M8[s]"), from_pandas=True)
