"""What `data` may be."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from betahat.data.columns import is_instance
from betahat.data.table import Table
from betahat.data.time import Period
from betahat.estimators.sample import Options
from betahat.files.file import is_file
from betahat.formula.parse import Formula, parse
from betahat.variance.choice import Variance

if TYPE_CHECKING:
    from betahat.streams.chunks import Chunks


def open_chunks(data: Any) -> "Chunks | None":
    """Files or a Dask frame as chunks, and None for anything else."""
    if is_file(data):
        from betahat.streams.files import FileChunks

        return FileChunks(data)
    if is_instance(data, "dask.dataframe", "DataFrame"):
        from betahat.streams.partitions import DaskChunks

        return DaskChunks(data)
    return None


def open_table(formulas: Sequence[Any], data: Any, also: Iterable[Any] = ()) -> tuple[Table, list[Formula]]:
    """The data in memory, and the parsed formulas.

    Of files and Dask frames, the columns that the formulas and `also` name are loaded at once, and any other when
    it is asked for. `also` holds the call's other arguments as they came: names, lists of names, periods,
    variances, `Options`, arrays or None.
    """
    chunks = open_chunks(data)
    if chunks is None:
        table = Table(data)
        return table, [parse(formula, table) for formula in formulas]
    parsed = [parse(formula, chunks.names) for formula in formulas]
    return load_table(chunks, parsed, also), parsed


def load_table(chunks: "Chunks", formulas: Sequence[Formula], also: Iterable[Any]) -> Table:
    from betahat.streams.chunks import LoadedTable

    table = LoadedTable(chunks, columns_named(formulas, also))
    chunks.forget()
    return table


def columns_named(formulas: Sequence[Formula], also: Iterable[Any]) -> list[str]:
    names = [name for formula in formulas for name in formula.columns]
    waiting = list(also)
    for each in waiting:
        if isinstance(each, str):
            names.append(each)
        elif isinstance(each, Options):
            waiting += [each.variance, each.weights, each.freq, each.entity, each.time]
        elif isinstance(each, Variance | Period):
            waiting += each.keys if isinstance(each, Variance) else [each.column]
        elif isinstance(each, list | tuple):
            names += [name for name in each if isinstance(name, str)]
    return list(dict.fromkeys(names))
