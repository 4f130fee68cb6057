"""Predictions on new rows, from a fit's record and its recipe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.columns import Floats, Mask, Numbers
from betahat.data.keys import Key
from betahat.data.table import Table
from betahat.data.time import TimeIndex, period
from betahat.errors import Error, check_option, counted, listed, warn
from betahat.estimators.arrays import matrix_columns, numbered_names
from betahat.estimators.result import Recipe, Result
from betahat.estimators.sample import Sample
from betahat.formula.coding import coding_of
from betahat.formula.evaluate import Columns, Evaluator
from betahat.formula.parse import Formula, parse
from betahat.inference.distributions import check_probability, t_quantile


def predict(
    result: Result, recipe: Recipe, data: Any, interval: str | None, level: float, fitted: Sample | None
) -> Floats:
    """`fitted` is the fit's own sample, if that is still in memory."""
    check_probability("level", level)
    if interval is not None:
        check_option("interval", interval, ("confidence", "prediction"))
        if recipe.effects:
            raise Error(
                f"An interval needs the variances of the effects {listed(recipe.effects)}, and absorbing does not "
                "estimate them. Predict without an interval, or fit them as dummies, with C()."
            )
    new = _NewRows(result, recipe, data)
    count = len(result.names) - result.intercept
    design = _core.Design(new.rows, new.terms, mask=new.known)
    coef = np.zeros((1, count + 2))
    coef[0, 1 - result.intercept : -1] = np.where(result.kept, result.coef, 0)
    value: Floats = _core.combine_rows(design, _core.Basis(np.ones(count + 1), np.zeros(count + 1), []), coef)[0]
    if np.isnan(value).any():
        new.warn_of_infinity()
    if recipe.effects:
        value += new.effect_sums(result, recipe, fitted)
    if result.omitted:
        warn(
            f"Predictions take the omitted {listed(result.omitted)} as 0. They hold only for rows in which the "
            "columns are collinear as they were in the fit."
        )
    if interval is None:
        return value

    columns = list(range(1 - result.intercept, count + 1))
    margin = _core.quadratic_rows(design, _basis(result), columns, result.basis_vcov)
    np.maximum(margin, 0, out=margin)
    if interval == "prediction":
        if np.isnan(result.rmse) and result.df_resid:
            raise Error("This fit has no single error variance, so it gives only interval='confidence'.")
        margin += (result.rmse * result.outcome_scale) ** 2
    np.sqrt(margin, out=margin)
    margin *= t_quantile((1 - level) / 2, result.df) / result.outcome_scale
    limits = np.empty((3, new.rows))
    limits[0] = value
    np.subtract(value, margin, out=limits[1])
    np.add(value, margin, out=limits[2])
    return limits.T


def _basis(result: Result) -> _core.Basis:
    """The basis that the fit's variances are in, for a design that holds just its columns."""
    first = 1 - result.intercept
    scale = np.concatenate([np.ones(first), result.scale])
    offset, shares = np.zeros(len(scale)), result.shares
    plain = (np.count_nonzero(shares[1 - first :], axis=0) == 1) & (shares.diagonal() == 1)
    if result.intercept:
        offset[1:] = np.where(plain, -shares[0], 0)[1:]
        plain[0] = shares[0, 0] == 1
    formed = np.flatnonzero(result.kept & ~plain)[::-1]
    derived = [(first + int(j), np.concatenate([np.zeros(first), shares[:, j]])) for j in formed]
    return _core.Basis(scale, offset, derived)


def unlinked(fitted: Sequence[NDArray[Any]], new: Sequence[NDArray[Any]]) -> Mask:
    """Of new rows, those that join two effects' levels which no chain of fitted rows joins. Both hold codes."""
    from scipy.sparse import coo_array, csgraph

    apart = np.zeros(len(new[0]), bool)
    counts = [int(max(a.max(initial=0), b.max(initial=0))) + 1 for a, b in zip(fitted, new)]
    for j in range(len(fitted)):
        for i in range(j):
            links = np.ones(len(fitted[i]), bool), (fitted[i], fitted[j] + counts[i])
            sets = csgraph.connected_components(coo_array(links, shape=(counts[i] + counts[j],) * 2), directed=False)[1]
            apart |= sets[new[i]] != sets[counts[i] :][new[j]]
    return apart


class _NewRows:
    """The fit's columns on other data. `known` marks the rows whose levels the fit has seen."""

    def __init__(self, result: Result, recipe: Recipe, data: Any) -> None:
        self.known: Mask | None = None
        self.numbers: dict[str, Numbers] = {}
        if recipe.formula:
            self.formula = parse(recipe.formula, recipe.dotted)
            self.source = _evaluator(self.formula, Table(data), recipe, result.time_step)
            self.terms = self._formula_terms(recipe)
            self.rows = self.source.table.rows
        else:
            self.terms, self.rows = self._array_terms(result.names[result.intercept :], data)

    def _formula_terms(self, recipe: Recipe) -> list[Columns]:
        levels = {each: recipe.levels[each.label] for each in self.formula.regressors if each.label in recipe.levels}
        for each in self.formula.regressors:
            if each in levels:
                key = self.source.key(each)
                if key.has_missing or (key.places_in(levels[each]) < 0).any():
                    seen = _places(key, levels[each]) >= 0
                    self.known = seen if self.known is None else self.known & seen
            else:
                self.numbers[each.label] = self.source.values(each).numbers
        coding = coding_of(self.formula, levels)
        return [coding.term(block, self.source) for block in coding.blocks]

    def _array_terms(self, names: list[str], data: Any) -> tuple[list[Columns], int]:
        unnamed = names == numbered_names(len(names))
        table = Table(data) if isinstance(data, dict) or hasattr(data, "columns") else None
        if table is not None and not (unnamed and not set(names) & set(table.names)):
            columns = [table.numbers(name) for name in names]
        else:
            table = Table({})
            columns = matrix_columns(table, data, None)[1]
        if len(columns) != len(names):
            raise Error(
                f"The fit has {counted(len(names), 'regressor')}, but the data has {counted(len(columns), 'column')}."
                " Pass X as (rows, regressors), with no column of ones; a single row is [[a, b]]."
            )
        self.numbers = dict(zip(names, columns))
        return list(columns), table.rows

    def warn_of_infinity(self) -> None:
        for label, numbers in self.numbers.items():
            if count := int(np.isinf(numbers).sum()):
                warn(f"'{label}' is infinite or undefined in {counted(count, 'row')}, where the prediction is NaN.")

    def effect_sums(self, result: Result, recipe: Recipe, fitted: Sample | None) -> Floats:
        sums, places = np.zeros(self.rows), []
        for number, (name, (labels, values)) in enumerate(recipe.effects.items()):
            absorbed = self.formula.effects
            keys = [self.source.key(each) for each in absorbed[number]] if absorbed else [self.source.table.key(name)]
            places.append(_cell_places(name, keys, list(labels.values())))
            sums += np.append(values, np.nan).take(places[-1])
        # Beyond one redundant level for each later effect, the rows may fall into sets that share no level.
        if len(places) > 1 and result.absorbed < sum(len(v) - 1 for _, v in recipe.effects.values()) + 1:
            caution = f"levels of {listed(recipe.effects)} that the fitted rows do not connect"
            if fitted is None:
                warn(f"Predictions are arbitrary for any row that joins {caution}.")
            elif (apart := unlinked(_effect_places(fitted), places) & ~np.isnan(sums)).any():
                warn(f"The prediction is NaN in {counted(int(apart.sum()), 'row')} with {caution}.")
                sums[apart] = np.nan
        return sums


def _effect_places(sample: Sample) -> list[NDArray[Any]]:
    """For each effect, the fitted rows' places among the levels that the recipe keeps."""
    used = sample.used
    return [(np.cumsum(_core.present_levels(key.view, used)) - 1)[key.codes[used]] for key in sample.effects]


def _evaluator(formula: Formula, table: Table, recipe: Recipe, step: str) -> Evaluator:
    if not any(each.uses_time for term in (*formula.terms, *formula.effects) for each in term):
        return Evaluator(table, TimeIndex(table, None, None))
    time = recipe.time if step in ("", "1") or recipe.time is None else period(recipe.time, step)
    return Evaluator(table, TimeIndex(table, recipe.entity, time))


def _places(key: Key, levels: NDArray[Any]) -> NDArray[np.int32]:
    """Each row's place among the fit's levels; -1 if it is missing, or unseen, which gets a warning."""
    places = key.places_in(levels)
    if (places < 0).any():
        sizes = key.sizes() * (places < 0)
        if sizes.any():
            unseen = listed(key.levels[sizes > 0])
            rows = counted(int(sizes.sum()), "row")
            warn(f"'{key.name}' has levels that the fit did not see ({unseen}); the prediction is NaN in {rows}.")
    return np.append(places, np.int32(-1)).take(key.codes)


def _cell_places(name: str, keys: list[Key], labels: list[NDArray[Any]]) -> NDArray[Any]:
    """As `_places`, for an effect that may cross several keys."""
    if len(keys) == 1:
        return _places(keys[0], labels[0])
    import pandas as pd

    codes, levels = zip(*map(pd.factorize, labels))
    parts = [_places(key, each) for key, each in zip(keys, levels)]
    shape = {"levels": [range(len(each)) for each in levels], "verify_integrity": False}
    places = pd.MultiIndex(codes=codes, **shape).get_indexer(pd.MultiIndex(codes=parts, **shape))  # type: ignore
    if count := int(((places < 0) & (np.min(parts, axis=0) >= 0)).sum()):
        warn(f"'{name}' has combinations that the fit did not see; the prediction is NaN in {counted(count, 'row')}.")
    return np.asarray(places)
