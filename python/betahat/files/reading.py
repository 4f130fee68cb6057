"""A file read whole."""

from __future__ import annotations  # Otherwise inspect.signature looks up names that only mypy imports.

import sys
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from betahat.data.columns import arrow_column
from betahat.data.frames import as_series, stacked
from betahat.errors import Error, suggestion
from betahat.files.cells import TurnedToText
from betahat.files.file import File, PathLike, as_file, as_list
from betahat.files.stream import Batch, Stream, reading
from betahat.threads import for_each_column

if TYPE_CHECKING:
    import pandas as pd


def read(path: PathLike | File, columns: str | Sequence[str] | None = None, **options: Any) -> pd.DataFrame:
    """A pandas frame from a CSV, TSV, Parquet, Feather, Stata, SPSS, SAS or Excel file.

    Parameters
    ----------
    path : str, path or File
        The ending gives the format. The files of a glob or a folder are stacked with part 2 before part 10.
    columns : list of str, optional
        Read only these.
    **options
        Those of `File`, such as ``decimal=","`` or ``sheet="Data"``.

    Returns
    -------
    pandas.DataFrame
        Ids with leading zeros, or too long for int64, are text. Labelled numbers are numbers, and Stata's
        extended missing values are missing. `attrs["labels"]` holds the variable labels, if there are any.

    Notes
    -----
    Stata: ``use``, ``import delimited``, ``import excel``.
    """
    import pandas as pd

    for option in options:
        if option not in (known := [field.name for field in fields(File)][1:]):
            raise Error(f"There is no read option '{option}'. {suggestion(option, known, 'options')}")
    stream = Stream(replace(as_file(path), **options) if options else path)
    table = read_whole(stream, None if columns is None else as_list(columns))
    with reading(stream.file.path):
        values = for_each_column(partial(_for_pandas, table), range(table.num_columns), len(table))
    frame = pd.DataFrame(dict(zip(table.column_names, values)), pd.RangeIndex(len(table)), copy=False)
    if stream.labels:
        frame.attrs["labels"] = stream.labels
    return frame


def _for_pandas(table: Any, place: int) -> Any:
    column = arrow_column(table, place)
    return as_series(column) if isinstance(column, pa.ChunkedArray) else column.copy()  # so that it can be edited


def read_whole(stream: Stream, columns: Sequence[str] | None = None, begun: Iterable[Batch] | None = None) -> Any:
    """All the batches, which may have been `begun`, as one Arrow table. What turns to text far down is all text."""
    as_text: list[str] = []
    while True:
        try:
            return stacked([batch.table for batch in begun or stream.batches(columns, as_text, sys.maxsize)])
        except TurnedToText as error:
            as_text, begun = [*as_text, error.column], None
