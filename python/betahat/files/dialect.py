"""What the top of a text file tells of the rest: its delimiter, its names and its kinds of column."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from betahat.data import spelling
from betahat.errors import Error
from betahat.files import blocks
from betahat.files.file import File
from betahat.files.layout import SAMPLE_ROWS, Layout, Row

_SAMPLE_BYTES = 1 << 20
_DELIMITERS = ",;\t|"


class Dialect:
    def __init__(self, path: Path, file: File) -> None:
        head = next(blocks.text_blocks(path, file.encoding, _SAMPLE_BYTES)).text
        if b"\0" in head[:4] or head.startswith((b"PK\3\4", b"PAR1", b"ARROW1", b"\xff\xfe", b"\xfe\xff")):
            raise Error(
                "It is not UTF-8 text. For Excel's Unicode Text, pass encoding='utf-16'. "
                "If it is no text file, give it the ending of its format, or pass format=."
            )
        most = SAMPLE_ROWS + (file.header or 0) + (file.skip or 0)
        stored = head.splitlines(keepends=True)[: 4 * most]
        lines = list(decoded(stored))
        declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None  # a note to Excel
        body = ["\n", *lines[1:]] if declared else lines
        self.delimiter = file.delimiter or (declared[1] if declared else _find_delimiter(body, file))
        rows, ends = split_rows(body, self.delimiter, most)
        # Between commas, an extra field that is a bare number may be the rest of a decimal comma.
        is_plain = self.delimiter == "," and spelling.is_number(lines[ends[-1] - 1].split(",")[0] if ends else "")
        self.layout = Layout(rows, file, may_have_row_names=not is_plain)
        self.preamble = stored[: ends[self.layout.start - 1]]  # the lines before the data
        self.is_spaced = f"{self.delimiter} " in lines[ends[self.layout.header] - 1]


def decoded(lines: Iterable[bytes]) -> Iterable[str]:
    """Lines to look at, and not to take values from: a byte that is not UTF-8 becomes U+FFFD."""
    return (line.decode(errors="replace").removeprefix("\ufeff") for line in lines)


def split_rows(lines: Iterable[str], delimiter: str, most: int) -> tuple[list[Row], list[int]]:
    """The first rows, and the count of lines up to the end of each."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows: list[Row] = []
    ends = []
    with suppress(csv.Error):  # a field too long for this reader ends the sample; Arrow reads it, or reports it
        for row in islice(reader, most):
            rows.append(list(map(str.strip, row)))
            ends.append(reader.line_num)
    return rows, ends


def _find_delimiter(lines: Sequence[str], file: File) -> str:
    """The delimiter that cuts the most rows to one length. csv.Sniffer trips on titles and decimal commas."""
    scores = {}
    lines = lines[(file.header or 1) - 1 :]
    cells = [line.strip() for line in lines[:SAMPLE_ROWS]]
    if "," not in "".join(cells[:1]) and spelling.marks_shown([cells[1:]]) == {","}:
        return ";"  # one column, with decimal commas
    for delimiter in (each for each in _DELIMITERS if each in "".join(lines[:SAMPLE_ROWS])):
        rows = [row for row in split_rows(lines, delimiter, SAMPLE_ROWS)[0] if any(row)]
        lengths = Counter(len(row) for row in rows if len(row) > 1)
        if lengths and (len(rows[0]) > 1 or lengths.total() > 1):
            scores[delimiter] = max(lengths.values())
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and "\t" not in best:
        raise Error(f"Both {best[0]!r} and {best[1]!r} could separate its fields. Pass delimiter={best[1]!r}.")
    return "\t" if "\t" in best else best[0] if best else ","
