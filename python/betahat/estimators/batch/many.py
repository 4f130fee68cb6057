"""Several formulas on one table. Those that share their rows share the sweeps."""

from collections.abc import Hashable, Sequence

import numpy as np

from betahat.data.table import Table
from betahat.estimators.model import evaluator_for, gather, prepare
from betahat.estimators.rows import ResidentRows, fit_sample
from betahat.estimators.sample import Options
from betahat.formula.evaluate import Evaluator
from betahat.formula.parse import Formula

_MOST_SHARED = 150  # terms in one sweep; the cross-products between different models' columns are wasted


def fit_many(formulas: Sequence[Formula], table: Table, options: Options) -> list[ResidentRows]:
    source = evaluator_for(table, options)
    fits: dict[int, ResidentRows] = {}
    for places in _families(formulas):
        for together in _by_rows(places, formulas, source, options):
            sample, models = prepare([formulas[place] for place in together], source, options)
            fits.update(zip(together, fit_sample(sample, models)))
    return [fits[place] for place in range(len(formulas))]


def _families(formulas: Sequence[Formula]) -> list[list[int]]:
    """Formulas that could share a design."""
    families: list[list[int]] = []
    latest: dict[Hashable, tuple[list[int], set[Hashable]]] = {}
    for place, formula in enumerate(formulas):
        kind, own = (formula.intercept, formula.effects), {formula.outcome, *formula.terms}
        if kind not in latest or len(latest[kind][1] | own) > max(_MOST_SHARED, len(own), len(latest[kind][1])):
            latest[kind] = [], set()
            families.append(latest[kind][0])
        latest[kind][0].append(place)
        latest[kind][1].update(own)
    return families


def _by_rows(places: list[int], formulas: Sequence[Formula], source: Evaluator, options: Options) -> list[list[int]]:
    """Split a family by the rows that its formulas can use."""
    if len(places) == 1:
        return [places]
    whole = gather([formulas[place] for place in places], source, options)
    lost = np.flatnonzero(~whole.used)
    if not len(lost):
        return [places]
    # Only the rows that some formula loses can tell them apart.
    lacks = {label: ~np.isfinite(numbers.take(lost)) for label, numbers in whole.values.items()}
    groups: dict[bytes, list[int]] = {}
    for place in places:
        own = gather([formulas[place]], source, options)
        dropped = np.logical_or.reduce([lacks[label] for label in own.values])
        if own.mask is not None:
            dropped |= ~own.mask.take(lost)
        groups.setdefault(np.packbits(dropped).tobytes(), []).append(place)
    return list(groups.values())
