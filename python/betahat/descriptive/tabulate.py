"""Counts of one column's values, or of two columns' pairs."""

import math
from collections.abc import Mapping
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.data.keys import Key, cross
from betahat.descriptive.inputs import missing_last, open_rows, spelled_levels
from betahat.errors import Error, check_option, counted
from betahat.inference.hypothesis import Test
from betahat.report.grid import MOST_CELLS, MOST_ROWS, Grid, InParentheses, Number, Row
from betahat.report.report import Report
from betahat.report.terms import Labels


def tabulate(
    data: Any,
    row: str,
    column: str | None = None,
    *,
    subset: Any = None,
    entity: Any = None,
    time: Any = None,
    percent: str | None = None,
    missing: bool = False,
    labels: Mapping[str, str] | None = None,
) -> Report:
    """A table of counts.

    Parameters
    ----------
    data : table, path or Fit
    row : str
        Alone, it gives each value's count, percentage and cumulative percentage.
    column : str, optional
        Gives a two-way table with totals, and Pearson's chi² test of independence.
    subset, entity, time
        As for `describe`.
    percent : {"row", "column", "cell"}, optional
        In a two-way table, show percentages of the row, the column or the whole below the counts.
    missing : bool
        Count missing values as a level. By default their rows are left out.
    labels : dict, optional
        Words to show for the two columns.

    Notes
    -----
    Stata: ``tabulate row column, chi2``.

    Examples
    --------
    >>> bh.tabulate({"big4": [1, 0, 1]}, "big4").tidy()["count"].tolist()
    [1, 2]
    """
    if percent is not None:
        check_option("percent", percent, ("row", "column", "cell"))
    if not isinstance(row, str | int) or not isinstance(column, str | int | None):
        raise Error("Name one column for the rows, and at most one for the columns.")
    if row == column:
        raise Error(f"'{row}' is both the row and the column. Name it once.")
    names = [str(row)] if column is None else [str(row), str(column)]
    rows = open_rows(data, names, subset, entity, time)
    table, keys = rows.table, [key for name in names if (key := rows.key(name))]
    counts, levels, spelled = _count(keys, missing)
    titles = list(map(Labels(labels).of_column, names))
    header, sections, notes = (
        _one_way(counts, spelled[0], titles[0]) if column is None else _two_way(counts, spelled, titles, percent)
    )
    total = int(counts.sum())
    if left_out := table.rows - total:
        notes.append(f"Left out for a missing value: {counted(left_out, 'row')}.")
    places = np.unravel_index(np.arange(counts.size), counts.shape)
    tidy = {"count": counts.ravel(), "percent": 100 * counts.ravel() / total}
    stubs = {f"{name}_" if name in tidy else name: each[at] for name, each, at in zip(names, levels, places)}
    return Report(Grid(header, sections, notes=notes), stubs | tidy, table.library, table.files)


def _count(keys: list[Key], missing: bool) -> tuple[NDArray[np.int64], list[Any], list[list[str]]]:
    """The counts, and along each axis the levels that occur, as values and as text."""
    if keys[0].count >= MOST_ROWS or math.prod(key.count + 1 for key in keys) > MOST_CELLS:
        sizes = " and ".join(f"'{key.name}' has {key.count:,} values" for key in keys)
        raise Error(f"{sizes}, too many to tabulate. Group them first, or use bh.describe.")
    spelled = [[*spelled_levels(key.levels), "(missing)"] for key in keys]
    counted_keys = [_with_missing_level(key) if missing and key.has_missing else key for key in keys]
    cells = cross(counted_keys)
    counts = np.zeros([key.count for key in counted_keys], np.int64)
    counts.ravel()[cells.levels if cells.parts else slice(None)] = cells.sizes()
    if not np.count_nonzero(counts):
        raise Error(
            f"No row has a value of {' and '.join(repr(key.name) for key in keys)}, so there is nothing to count."
        )
    levels = []
    for axis, key in enumerate(counted_keys):
        kept = (counts.sum(1 - axis) if cells.parts else counts).nonzero()[0]
        counts, spelled[axis] = counts.take(kept, axis), [spelled[axis][at] for at in kept.tolist()]
        levels.append(key.labels()[key.name][kept])
    return counts, levels, spelled


def _with_missing_level(key: Key) -> Key:
    levels = key.labels()[key.name]
    if isinstance(levels, np.ndarray):
        levels = np.append(levels.astype(object), [None])
    else:
        levels = levels.take(np.append(np.arange(key.count), -1), allow_fill=True)
    return Key(key.name, missing_last(key), levels, False)


type _Parts = tuple[list[Row], list[list[Row]], list[str]]  # the header, the sections and the notes


def _one_way(counts: NDArray[np.int64], levels: list[str], title: str) -> _Parts:
    total = int(counts.sum())
    body: list[Row] = [
        [level, Number(count, 0), Number(100 * count / total, 2), Number(100 * so_far / total, 2)]
        for level, count, so_far in zip(levels, counts.tolist(), counts.cumsum().tolist())
    ]
    return (
        [[title, "Count", "Percent", "Cumulative"]],
        [body, [["Total", Number(total, 0), Number(100, 2), ""]]],
        [],
    )


def _two_way(counts: NDArray[np.int64], levels: list[list[str]], titles: list[str], percent: str | None) -> _Parts:
    full = np.empty((len(counts) + 1, counts.shape[1] + 1), np.int64)
    full[:-1, :-1], full[:-1, -1] = counts, counts.sum(1)
    full[-1] = full[:-1].sum(0)
    lines: list[list[Row]] = [
        [[label, *map(Number, line, repeat(0))]] for label, line in zip([*levels[0], "Total"], full.tolist())
    ]
    if percent:
        shares = 100 * full / {"row": full[:, -1:], "column": full[-1]}.get(percent, full[-1, -1])
        for rows, share in zip(lines, shares.tolist()):
            rows.append(["", *(Number(each, 1, bracketed=True) for each in share)])
    header: list[Row] = [["", titles[1], *[""] * len(levels[1])], [titles[0], *levels[1], "Total"]]
    notes: list[str] = [InParentheses.of(f"{percent.capitalize()} percentages")] if percent else []
    if min(counts.shape) > 1:
        expected = full[:-1, -1:] / full[-1, -1] * full[-1, :-1]
        stat, df = (
            float(((counts - expected) ** 2 / expected).sum()),
            (counts.shape[0] - 1) * (counts.shape[1] - 1),
        )
        test = Test("Pearson's test", "independence", "chi2", stat, (df,))
        p = "p < 0.001" if (chance := test.p) < 0.001 else f"p = {chance:.3f}"
        notes.append(f"Pearson's {test.label} = {stat:.3f}, {p}.")
    return header, [[row for rows in lines[:-1] for row in rows], lines[-1]], notes
