"""A text file, compressed or not, as blocks of whole records in UTF-8."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from betahat.errors import Error, listed

BLOCK_BYTES = 16 << 20  # work for every parser thread, and still small beside memory
_LONGEST_FIELD = 1000  # lines; a quote still open after these opened no field, as in 5" disk


def _only_member(raw: BinaryIO) -> Any:
    archive = zipfile.ZipFile(raw)
    members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(members) != 1 or not members[0].lower().endswith((".csv", ".tsv", ".txt")):
        raise Error(f"It holds {listed(members) or 'nothing'}, and not one CSV file. Unpack it first.")
    return archive.open(members[0])


DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


class Block(NamedTuple):
    text: bytes
    quotes: int  # counted once, since each look through a block takes a fiftieth of its parsing
    share: float = 1.0  # of the file read so far; only the last block has 1


def text_blocks(path: Path, encoding: str | None, size: int, preamble: str = "") -> Iterator[Block]:
    """Blocks of about `size` bytes, after any byte-order mark and the `preamble` that the text begins with."""
    total = path.stat().st_size
    decompress: Callable[[BinaryIO], Any] = DECOMPRESSORS.get(path.suffix.lower(), nullcontext)
    with path.open("rb") as raw, decompress(raw) as stream:
        encoding = codecs.lookup(encoding or json.detect_encoding(stream.peek(4)[:4])).name
        if encoding.startswith("utf-8"):
            source = stream
            source.read(len(preamble.encode()) + 3 * stream.peek(3).startswith(codecs.BOM_UTF8))
        else:
            source = io.TextIOWrapper(stream, encoding, newline="")
            if source.read(1) != "\ufeff":
                source.seek(0)
            source.read(len(preamble))
        text, quotes = _records(source, size)
        while (following := _records(source, size))[0]:
            if len(following[0]) < size:  # a short end joins the block before it, which keeps a footer in one piece
                text, quotes = text + following[0], quotes + following[1]
            else:
                yield Block(text, quotes, min(raw.tell() / total, 0.999))
                text, quotes = following
        yield Block(text, quotes)


def _records(source: Any, size: int) -> tuple[bytes, int]:
    """The next `size` bytes or characters, and then lines up to one that ends outside quotes; and their quotes."""
    parts: list[Any]
    if isinstance(source, io.BufferedReader):  # a plain file: finding the line's end first saves joining
        start = source.tell()
        source.seek(start + size)
        size += len(source.readline())
        size = min(size, max(source.seek(0, io.SEEK_END) - start, 0))  # or `read` would reserve it all
        source.seek(start)
        parts = [source.read(size)]
    else:
        parts = [source.read(size), source.readline()]
    quote = '"' if isinstance(parts[0], str) else b'"'
    quotes = sum(part.count(quote) for part in parts if quote in part)
    while quotes % 2 and parts[-1] and len(parts) < _LONGEST_FIELD:
        parts.append(source.readline())
        quotes += parts[-1].count(quote)
    return "".join(parts).encode() if isinstance(quote, str) else b"".join(parts), quotes
