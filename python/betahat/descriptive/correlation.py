"""Pearson's and Spearman's coefficients of every pair of columns, with the rows behind each."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations

import numpy as np

from betahat import _core
from betahat.data.columns import Floats, Numbers
from betahat.inference.distributions import ratio
from betahat.threads import in_threads


def pearson(columns: Sequence[Numbers]) -> tuple[Floats, int, bool]:
    """On the rows in which every value is finite: the matrix, their count, and whether any value was infinite."""
    gram, saw_infinity = _core.gram(list(columns))
    n, sums = gram[0, 0], gram[0, 1:]
    centred = gram[1:, 1:] - ratio(np.outer(sums, sums), n)
    roots = np.sqrt(np.maximum(centred.diagonal(), 0))
    return np.clip(ratio(centred, np.outer(roots, roots)), -1, 1), int(n), saw_infinity


def pearson_pairwise(columns: Sequence[Numbers]) -> tuple[Floats, Floats]:
    """Each pair on the rows where both are finite: the matrix, and the counts."""
    r, n = np.eye(len(columns)), np.zeros((len(columns), len(columns)))
    for i, j in combinations(range(len(columns)), 2):
        pair, count, _ = pearson([columns[i], columns[j]])
        r[i, j] = r[j, i] = pair[0, 1]
        n[i, j] = n[j, i] = count
    return r, n


def spearman(columns: Sequence[Numbers]) -> Floats:
    """On the rows in which every value is finite."""
    used = reduce(np.logical_and, map(np.isfinite, columns))
    rows = slice(None) if used.all() else used
    return pearson(in_threads(lambda values: _ranks(values[rows]), columns))[0]


def spearman_pairwise(columns: Sequence[Numbers]) -> Floats:
    """Each pair is ranked anew on its own rows, from one sort of each column."""
    finite = list(map(np.isfinite, columns))
    orders = in_threads(lambda values: np.argsort(values).astype(np.int32), columns)
    r = np.eye(len(columns))

    def fill(pair: tuple[int, int]) -> None:
        used = finite[pair[0]] & finite[pair[1]]
        ranks = [_ranks(columns[i], orders[i][used[orders[i]]]) for i in pair]
        r[pair] = r[pair[::-1]] = pearson(ranks)[0][0, 1]

    in_threads(fill, combinations(range(len(columns)), 2))
    return r


def _ranks(values: Numbers, order: Numbers | None = None) -> Floats:
    """Ranks of the rows in `order`, which sorts them. Ties share their mean rank, and other rows get NaN."""
    order = np.argsort(values) if order is None else order
    ascending, ranks = values[order], np.full(len(values), np.nan)
    changes = ascending[1:] != ascending[:-1]
    if changes.all():
        ranks[order] = np.arange(len(order), dtype=np.float64)
    else:
        edges = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(order)]])
        ranks[order] = np.repeat((edges[:-1] + edges[1:] - 1) / 2, np.diff(edges))
    return ranks
