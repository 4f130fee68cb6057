"""CSV and its kin, through Arrow's parser."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import reduce
from itertools import islice, repeat, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from betahat.errors import Error, counted
from betahat.files import blocks, spelling
from betahat.files.blocks import Block
from betahat.files.cells import Cells
from betahat.files.file import File
from betahat.files.layout import SAMPLE_ROWS, Row, find_layout, refuse_sums, refuse_totals
from betahat.threads import ahead

_SAMPLE_BYTES = 1 << 20
_SCAN_BYTES = 1 << 17  # NumPy's temporaries stay in cache
_LEAST_SHARE = 1 << 17  # bytes that are worth a thread of the parser
_PLAIN_ROWS = 6
_DELIMITERS = ",;\t|"


class Delimited:
    """One text file. Its first rows settle the delimiter, the names and the decimal mark."""

    def __init__(self, path: Path, file: File) -> None:
        self._path, self._file = path, file
        self._looked: tuple[Any, ...] | None = None
        with suppress(Error):
            if (top := _regular_top(self._head(_SAMPLE_BYTES // 8), file)) and self._read_top(top, ","):
                return
        self._read_top(self._head(_SAMPLE_BYTES).text, file.delimiter)

    def _head(self, size: int) -> Block:
        head = next(blocks.text_blocks(self._path, self._file.encoding, size))
        if not head.text.isascii():
            head.text.decode()  # for its error
        if head.text.startswith((b"PK\3\4", b"PAR1", b"ARROW1", b"\0")):
            raise Error("It is not a text file. Give it the ending of its format, or pass format=.")
        return head

    def _read_top(self, head: bytes, delimiter: str | None) -> bool:
        """Returns whether it is plain: a name for each column, and straight below them numbers with points."""
        file = self._file
        most = SAMPLE_ROWS + (file.header or 0) + (file.skip or 0)
        lines = list(islice(io.TextIOWrapper(io.BytesIO(head), "utf-8", newline=""), 4 * most))
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None  # a note to Excel
        body = ["\n", *lines[1:]] if declared else lines
        self._delimiter = delimiter or (declared[1] if declared else _find_delimiter(body, file))
        rows, ends = _split(body, self._delimiter, most)
        layout = find_layout(rows, file)

        self.names = list(layout.names.values())
        self._places = {name: str(place) for place, name in layout.names.items()}
        self._preamble = "".join(lines[: ends[layout.start - 1]])
        self._spaced = f"{self._delimiter} " in lines[ends[layout.header] - 1]
        data = [row for row in rows[layout.start :] if any(row)]
        self._width = len(rows[layout.header])
        # A delimiter may trail the names alone, or the data alone.
        named = max(layout.names) + 1
        if data and len(data[0]) >= named and not any(cell for row in data for cell in row[named:]):
            self._width = len(data[0])
        sample = data[: len(data) - (file.footer or 0)]
        columns = list(zip_longest(*sample, fillvalue=""))
        self._marks = spelling.marks_shown(columns)
        self._guesses = {str(place): spelling.guess_kind(column) for place, column in enumerate(columns)}
        return layout.start == 1 and all(rows[0]) and "." in self._marks and any(map(spelling.is_number, rows[1]))

    def tables(self, names: Sequence[str], cells: Cells) -> Iterator[tuple[Any, float]]:
        cells.begin_file(self._marks, plain_points=self._delimiter == ",")
        for number, (block, raw) in enumerate(self._quickly_parsed(names, cells)):
            raw = raw or self._parse_carefully(block).select([self._places[name] for name in names])
            table = pa.Table.from_arrays(list(map(cells.convert, names, raw.columns)), names)
            cells.advance(raw.num_rows)
            if number == 0 and block.share == 1 and self._file.footer is None:  # nobody adds up a large file by hand
                refuse_sums(table)
            yield table, block.share

    def _quickly_parsed(self, names: Sequence[str], cells: Cells) -> Iterator[tuple[Block, Any]]:
        """Once the first block has settled the kinds, two are parsed at a time: one alone leaves cores idle."""

        def kinds() -> dict[str, str | None]:
            return {(place := self._places[name]): cells.plain_kind(name, self._guesses.get(place)) for name in names}

        rest = self._blocks()
        block, first = next(rest), kinds()
        # A large file is first only looked at, and then read through.
        looked, self._looked = self._looked, ()
        parsed = looked[1] if looked and looked[0] == list(first.items()) else self._parse_quickly(block, first, cells)
        if looked is None and block.share < 1:
            self._looked = list(first.items()), parsed
        yield block, parsed
        if block.share == 1:
            return
        with ThreadPoolExecutor(2) as pool:
            started = ((each, then := kinds(), pool.submit(self._parse_quickly, each, then, cells)) for each in rest)
            for block, assumed, waiting in ahead(started, 2):
                yield block, waiting.result() if assumed == kinds() else self._parse_quickly(block, kinds(), cells)

    def _blocks(self) -> Iterator[Block]:
        """The data's lines alone."""
        for text, quotes, share in blocks.text_blocks(
            self._path, self._file.encoding, blocks.BLOCK_BYTES, self._preamble
        ):
            if self._spaced and quotes:  # Arrow sees a quote only straight after the delimiter
                text = re.sub(b"(" + re.escape(self._delimiter.encode()) + b') +"', rb'\1"', text)
            if share == 1:
                end = self._end_of_data(text)
                text, quotes = text[:end], quotes - text.count(b'"', end)
            if quotes % 2:
                self._check_quotes(text)
            if text or share == 1:
                yield Block(text or b"\n", quotes, share)

    def _end_of_data(self, block: bytes) -> int:
        blank, end = b" \t\r\n" + self._delimiter.encode(), len(block)
        for _ in range(self._file.footer or 1):
            while end and block[end - 1] in blank:
                end -= 1
            stop, newline = end, block.rfind(b"\n", 0, end)
            end = max(newline, block.rfind(b"\r", newline + 1, end)) + 1
        if self._file.footer is None and stop:
            refuse_totals(_split([block[end:stop].decode()], self._delimiter, 1)[0][0])
        return end if self._file.footer else len(block)

    def _check_quotes(self, block: bytes) -> None:
        """Arrow would let a quote that never closes swallow the rows below it."""
        lines = block.decode().splitlines(keepends=True)
        reader, start = csv.reader(lines, delimiter=self._delimiter, strict=True), 0
        try:
            for _ in reader:
                start = reader.line_num
        except csv.Error:
            raise Error(
                f"A quote opens and does not close in {self._locate(lines[start].rstrip())}. "
                "Correct that line; if it is the last, the file was cut short."
            ) from None

    def _parse(self, block: Block, types: dict[str, Any], on_ragged: Any = None, **converting: Any) -> Any:
        is_shared = on_ragged is None and len(block.text) > _LEAST_SHARE
        return pyarrow.csv.read_csv(
            pa.BufferReader(block.text),
            pyarrow.csv.ReadOptions(
                column_names=[str(place) for place in range(self._width)],
                use_threads=is_shared,
                block_size=min(max(len(block.text) // 8, _LEAST_SHARE), 1 << 21) if is_shared else len(block.text) + 1,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter,
                quote_char='"' if block.quotes else False,
                newlines_in_values=block.quotes > 0,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), **converting),
        )

    def _parse_quickly(self, block: Block, kinds: dict[str, str | None], cells: Cells) -> Any:
        """These columns, as numbers where the parser can be trusted with them; None if the block needs care."""
        attempts = [{"fractions": pa.float64()}, {}]
        if "whole" in kinds.values() and not _may_hold_ids(block.text, self._delimiter):
            attempts.insert(0, {"fractions": pa.float64(), "whole": pa.int64()})
        for known in attempts:
            types = {place: known.get(kind or "", pa.string()) for place, kind in kinds.items()}
            try:
                table = self._parse(block, types, null_values=cells.missing, decimal_point=cells.decimal or ".")
                break
            except pa.ArrowInvalid:
                continue
        else:
            return None
        if not _has_blank_rows(table):
            return table
        line = rb"[ \t%b]*(?:\"\"[ \t%b]*)*" % ((re.escape(self._delimiter.encode()),) * 2)
        text = block.text
        newline = b"\n" if b"\n" in text else b"\r"
        empty = re.match(line + rb"[\r\n]", text) or re.search(newline + rb"(?!\Z)" + line + rb"(?:[\r\n]|\Z)", text)
        return None if empty else table

    def _parse_carefully(self, block: Block) -> Any:
        """Every column as text, without the empty rows. A row of the wrong length is an error."""
        ragged = []

        def on_ragged(row: Any) -> str:
            if row.text.strip(f' \t\x1a"{self._delimiter}'):
                ragged.append(row)
            return "error" if ragged else "skip"

        block.text.decode()  # for its error, which says which byte is not UTF-8
        try:
            table = self._parse(block, {str(place): pa.string() for place in range(self._width)}, on_ragged)
        except pa.ArrowInvalid:
            if not ragged:
                raise
            text = ragged[0].text
            remedy = (
                "The file may have been cut short. If that line is a note, pass footer=1."
                if block.text.rstrip().endswith(text.rstrip().encode())
                else "Put quotes around text that holds the delimiter, or if the names come later, pass header=."
            )
            found = counted(ragged[0].actual_columns, "field")
            raise Error(f"It has {self._width} columns, but {found} in {self._locate(text)}. {remedy}") from None
        return table.filter(pc.invert(reduce(pc.and_, map(_is_blank, table.columns))))

    def _locate(self, text: str) -> str:
        """A line's number and its beginning."""
        number, line = 0, (text.splitlines() or [""])[0]
        for block in blocks.text_blocks(self._path, self._file.encoding, blocks.BLOCK_BYTES):
            for number, each in enumerate(block.text.splitlines(), number + 1):  # noqa: B020
                if each.rstrip() == line.rstrip().encode():
                    return f"line {number:,} ({line[:60]!r})"
        return f"the line {line[:60]!r}"


def _regular_top(head: Block, file: File) -> bytes | None:
    """A few lines that can stand for the whole sample, if all of its lines have as many commas, and nothing that
    could be another delimiter or an id. Most programs write such files."""
    lines = head.text.split(b"\n", SAMPLE_ROWS)[:-1]
    enough = _PLAIN_ROWS + 1 if head.share == 1 else SAMPLE_ROWS
    if file.delimiter or file.header or file.skip or file.footer or len(lines) < enough or b"," not in lines[0]:
        return None
    sample = b"\n".join(lines)
    is_regular = len(set(map(bytes.count, lines, repeat(b",")))) == 1 and not any(each in sample for each in b";\t|")
    return b"\n".join(lines[:_PLAIN_ROWS]) if is_regular and not _may_hold_ids(sample, ",") else None


def _may_hold_ids(block: bytes, delimiter: str) -> bool:
    """Whether any field may start with a zero and go on with a digit or a letter, as 007 and 0x1F do."""
    text = np.frombuffer(block, np.uint8)
    for start in range(0, len(text), _SCAN_BYTES):
        part = text[start : start + _SCAN_BYTES + 2]
        before, after = part[:-2], part[2:]
        opens = (before <= ord('"')) | (before == ord(delimiter))  # a line end, a space, a quote
        opens &= (part[1:-1] == ord("0")) & (after >= ord("0"))
        if opens.any() and (after[opens] != ord(delimiter)).any():
            return True
    return re.match(rb"0\w", block) is not None


def _is_blank(column: Any) -> Any:
    if column.type != pa.string():
        return column.is_null()
    return pc.or_(pc.invert(pc.binary_length(column).cast(pa.bool_())), pc.ascii_is_space(column))


def _has_blank_rows(table: Any) -> bool:
    columns = table.columns
    if not all(column.null_count or column.type == pa.string() for column in columns):
        return False
    blank = None
    for column in columns:
        blank = _is_blank(column) if blank is None else pc.and_(blank, _is_blank(column))
        if not spelling.holds(blank):
            return False
    return True


def _split(lines: Sequence[str], delimiter: str, most: int) -> tuple[list[Row], list[int]]:
    """The first rows, and the count of lines up to the end of each."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows: list[Row] = []
    ends = []
    try:
        for row in islice(reader, most):
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num)
    except csv.Error:
        pass  # a field too long for this reader ends the sample; Arrow reads it, or reports it
    return rows, ends


def _find_delimiter(lines: Sequence[str], file: File) -> str:
    """The delimiter that cuts the most rows to one length. csv.Sniffer trips on titles and decimal commas."""
    scores = {}
    lines = lines[(file.header or 1) - 1 :]
    cells = [line.strip() for line in lines[:SAMPLE_ROWS]]
    if "," not in "".join(cells[:1]) and spelling.marks_shown([cells[1:]]) == {","}:
        return ";"  # one column, with decimal commas
    for delimiter in _DELIMITERS:
        rows = [row for row in _split(lines, delimiter, SAMPLE_ROWS)[0] if any(row)]
        lengths = Counter(len(row) for row in rows if len(row) > 1)
        if lengths and (len(rows[0]) > 1 or lengths.total() > 1):
            scores[delimiter] = max(lengths.values())
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and "\t" not in best:
        raise Error(f"Both {best[0]!r} and {best[1]!r} could separate its fields. Pass delimiter={best[1]!r}.")
    return "\t" if "\t" in best else best[0] if best else ","
