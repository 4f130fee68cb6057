"""Stata's `xtreg`: the within, random-effects, between and pooled estimators."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat import _core
from betahat.data.columns import Floats
from betahat.data.table import Table
from betahat.errors import Error, counted
from betahat.estimators.entities import Entities, read_entities
from betahat.estimators.kernel import read_result, regress, result_on, with_variance
from betahat.estimators.messages import Faults
from betahat.estimators.ols import Fitted, RowValues, bases_of, recipe_of
from betahat.estimators.panel_result import PanelDetails, PanelResult
from betahat.estimators.result import EffectValues, Recipe, Relation, Result
from betahat.sample.chunk import Chunk
from betahat.sample.sample import Sample
from betahat.sample.spec import Spec
from betahat.variance.base import Variance
from betahat.variance.cluster import Clustered
from betahat.variance.white import ROBUST

type _Estimated = tuple[_core.Regression, Result]


def panel_variance(variance: Variance, entity: Any) -> Variance:
    """As in xtreg, "robust" clusters by entity."""
    return Clustered((entity,)) if variance is ROBUST else variance


@dataclass(frozen=True, eq=False)
class PanelFitted(Fitted):
    """Residuals are y - x'b, less the entity's effect in the fixed-effects model."""

    result: PanelResult
    groups: Entities

    def used(self) -> Any:
        return self.groups.pooled.used()

    def residuals(self) -> Floats:
        groups, slopes = self.groups, _slopes(self.result)
        if self.result.is_on_rows:
            return (groups.absorbing if self.result.details.model == "fe" else self.sample).residuals(self.solution)
        self.sample.check_unchanged(groups.pooled.solution)
        level = self.result.coef[0] + slopes @ groups.centres[1:-1] - groups.centres[-1]
        residuals: Floats = groups.combine(np.array([[-level, *-slopes, 1]]))[0]
        return residuals

    def fitted_values(self) -> Floats:
        residuals = self.residuals()
        return np.subtract(self.sample.chunk.values[self.model.formula.outcome], residuals, out=residuals)

    def by_chunk(self, keep: Sequence[str]) -> Iterator[RowValues]:
        yield RowValues(next(self.groups.pooled.by_chunk(keep)).kept, self.fitted_values(), self.residuals())

    def recipe(self) -> Recipe:
        groups, recipe = self.groups, recipe_of(self.sample.chunk, self.model.coding)
        if self.result.details.model != "fe":
            return recipe
        labels = groups.entity.without_rows(groups.present).labels()
        relation = self.regression.effect_relation(0) if self.result.relation else None
        values = EffectValues(labels, _mean_residuals(groups, _slopes(self.result)), relation=relation)
        return replace(recipe, effects={groups.entity.name: values})

    def with_variance(self, variance: Variance) -> Fitted:
        variance = panel_variance(variance, self.sample.spec.options.entity)
        self.check_unchanged(reread=True)
        regression, result = _ESTIMATORS[self.result.details.model](self.groups, variance)
        Faults.of_variance(regression, result).warn()
        result = PanelResult(**vars(result), details=self.result.details)
        return replace(self, variance=variance, regression=regression, result=result)

    def check_unchanged(self, reread: bool = False) -> None:
        self.groups.pooled.check_unchanged(reread)

    def in_memory(self) -> Fitted:
        """The same model as `ols` would fit it."""
        if not self.result.is_on_rows:
            raise Error(
                f"This check is of least squares on the rows, and model='{self.result.details.model}' fits "
                "transformed ones. Run it on the fit with model='pooled' or model='fe'."
            )
        self.check_unchanged()
        if self.result.details.model == "pooled":
            return Fitted.of(self.sample, self.model, self.variance, self.regression, self.result.sample)
        sample, model = self.groups.absorbing, replace(self.model, regressors=self.model.regressors[1:])
        regression = regress(
            sample.chunk.design(arrangement=sample.chunk.arrange(self.variance)), model.regressors, self.variance
        )
        result = result_on(sample, regression, self.result.names[1:], model.formula, self.variance, self.result.sample)
        return Fitted(sample, model, self.variance, regression, result)

    def for_margins(self) -> Fitted:
        return replace(self.groups.pooled, result=self.result)


def fit_panel(table: Table, spec: Spec, method: str) -> Fitted:
    (formula,), evaluator, variance = spec.formulas, spec.options.evaluator(table), spec.options.variance
    entity = evaluator.time.entity
    if entity is None:
        raise Error("A panel needs its entity, such as bh.panel('y ~ x', data, 'firm').")
    if formula.effects:
        raise Error("bh.panel takes no effects after '|'. Write them as C(year), or absorb all with bh.ols.")
    if not formula.intercept:
        raise Error("A panel model has a constant. Remove the '- 1', or use bh.ols.")
    sample = Sample(Chunk(replace(spec, required=[entity]), evaluator))
    groups = read_entities(sample, entity)
    regression, result = _ESTIMATORS[method](groups, variance)
    faults = Faults.of_fit(regression, result, sample.count_infinite(groups.pooled.solution.saw_infinity))
    if method == "fe":
        faults.cause = f"constant within '{entity.name}' or {faults.cause}"
    faults.warn()
    result = PanelResult(**vars(result), details=_details(groups, method, result))
    return PanelFitted(sample, groups.pooled.model, variance, regression, result, groups)


def _details(groups: Entities, method: str, result: Result) -> PanelDetails:
    r2, spread = groups.correlations(_slopes(result), within=method != "fe")
    figures: dict[str, float] = {}
    if method == "fe":
        figures = _fixed_effects_figures(groups, result, spread)
        r2["within"] = result.r2 if result.df_model or not result.total_norm else 0.0
    elif method != "between":
        figures["effects_stat"] = _lagrange_multiplier(groups)
    if method == "re":
        figures["sigma_u"], figures["sigma_e"] = groups.variance_components
    return PanelDetails(
        model=method,
        entity=groups.entity.name,
        groups=groups.count,
        smallest=int(groups.sizes.min()),
        largest=int(groups.sizes.max()),
        outcome_mean=float(groups.centres[-1] + groups.grand_means[-1]),
        r2_within=r2["within"],
        r2_between=r2["between"],
        r2_overall=r2["overall"],
        **figures,
    )


def _read(groups: Entities, regression: _core.Regression, variance: Variance) -> Result:
    """The result under the pooled fit's names, with no effect listed."""
    pooled = groups.pooled
    names = variance.group_names(groups.chunk.time)
    info = replace(pooled.result.sample, time_step=groups.chunk.time.step_if_used)
    result = read_result(regression, pooled.result.names, pooled.result.outcome, variance, info, names)
    return replace(result, bases=bases_of(pooled.model.coding, result.coef))


def _slopes(result: Result) -> Floats:
    return np.where(result.kept, result.coef, 0)[1:]


def _mean_residuals(groups: Entities, slopes: Floats) -> Floats:
    """Each group's mean of y - x'b, where b's intercept makes the mean over all rows zero."""
    residuals: Floats = groups.means[-1] - groups.mean_predictions(slopes)
    return residuals - np.average(residuals, weights=groups.sizes)


def _pooled(groups: Entities, variance: Variance) -> _Estimated:
    (regression,) = with_variance(groups.pooled.sample, [groups.pooled.solution], variance)
    return regression, _read(groups, regression, variance)


def _within(groups: Entities, variance: Variance) -> _Estimated:
    """The intercept is mean(y) - mean(x)'b, so the basis is the constant and the columns less their means."""
    (regression,) = with_variance(groups.absorbing, groups.absorbing.solve(), variance)
    result = _read(groups, regression, variance)
    basis = result.basis
    means = groups.centres + groups.grand_means
    to_x, coef, se = basis.to_x.copy(), result.coef.copy(), result.se.copy()
    to_x[0, 1:] = -(means[1:-1] * basis.scale[1:]) @ to_x[1:, 1:]
    coef[0] = means[-1] - _slopes(result) @ means[1:-1]
    squared = to_x[0] @ basis.vcov @ to_x[0]
    se[0] = math.sqrt(squared) / basis.outcome_scale if squared >= 0 else math.nan
    return regression, replace(result, coef=coef, se=se, basis=replace(basis, to_x=to_x), total_norm=result.within_norm)


def _between(groups: Entities, variance: Variance) -> _Estimated:
    pooled, chunk = groups.pooled, groups.chunk
    if variance.needs_order:
        raise Error("The between regression has one row for each entity, and no time. Use vcov='robust'.")
    if groups.count < pooled.solution.k:
        raise Error(
            f"The between regression has {pooled.solution.k:,} coefficients but only {counted(groups.count, 'group')} "
            f"of '{groups.entity.name}'. Use fewer regressors."
        )
    clusters = variance.arrange(chunk.time, groups.clusters(chunk.variance_keys(variance))).groups
    regression = groups.between(pooled.model.regressors, variance, clusters)
    return regression, replace(
        _read(groups, regression, variance), n=pooled.result.n, n_dropped=pooled.result.n_dropped
    )


def _random(groups: Entities, variance: Variance) -> _Estimated:
    """Least squares on z - theta mean(z) for each column z; 1 - theta = 1 / sqrt(1 + T (sigma_u / sigma_e)^2)."""
    if variance.refits and variance.keys:
        raise Error("The jackknife would have to estimate the random effects' variances anew. Use vcov='robust'.")
    sigma_u, sigma_e = groups.variance_components
    remainder = 1 / np.sqrt(1 + groups.sizes * (sigma_u / sigma_e) ** 2)
    columns = groups.combine(np.eye(len(groups.centres)))
    columns[0] = 0
    for column, means, centre in zip(columns, groups.means, [1, *groups.centres[1:]]):
        column += groups.by_level(remainder * (means + centre) - means).take(groups.entity.codes)
    terms = groups.derived_terms(list(columns), groups.noise)
    chunk = groups.chunk
    regression = regress(chunk.design(terms, chunk.arrange(variance)), range(1, len(terms)), variance)
    result = _read(groups, regression, variance)
    constant_only = regress(chunk.design([terms[0], terms[-1]]), [1]).solution
    basis = replace(result.basis, constant_coef=np.eye(1, len(result.names))[0] / result.basis.scale[0])
    relation = result.relation  # whose first column stands for the constant
    relation = relation and Relation(
        np.append(0, relation.coef[1:]), relation.coef[0], relation.slack / remainder.min()
    )
    return regression, replace(
        result,
        df=math.inf,
        relation=relation,
        intercept=True,
        has_constant=True,
        total_norm=constant_only.resid_norm,
        basis=basis,
    )


_ESTIMATORS = {"fe": _within, "re": _random, "between": _between, "pooled": _pooled}


def _fixed_effects_figures(groups: Entities, result: Result, spread: float) -> dict[str, float]:
    """`spread` is the root of x'b's sum of squares."""
    slopes, unit = _slopes(result), result.basis.outcome_scale
    effects = _mean_residuals(groups, slopes) * unit
    pooled = groups.pooled.solution
    if result.omitted:
        pooled = regress(groups.chunk.design(), np.flatnonzero(result.kept).tolist()).solution
    with np.errstate(all="ignore"):
        gain = np.divide(pooled.resid_norm, result.resid_norm) ** 2 - 1
        shared = (groups.sizes * effects * (groups.mean_predictions(slopes) * unit)).sum()
        correlation = shared / (np.sqrt((groups.sizes * effects**2).sum()) * spread * unit)
    several = groups.count > 1
    return {
        "sigma_u": float(effects.std(ddof=1)) / unit if several else math.nan,
        "sigma_e": result.rmse,
        "corr_u_xb": float(correlation) if several and spread else math.nan,
        "effects_stat": float(max(gain, 0) * result.df_resid / result.absorbed)
        if several and result.df_resid
        else math.nan,
    }


def _lagrange_multiplier(groups: Entities) -> float:
    """Breusch and Pagan's statistic in Baltagi and Li's form for unbalanced panels; 0 if it points below zero."""
    pooled = groups.pooled.solution
    rows, pairs = groups.sizes.sum(), (groups.sizes * (groups.sizes - 1)).sum()
    if not pairs or groups.count < 2 or pooled.resid_norm <= 16 * groups.noise[-1] * math.sqrt(rows):
        return math.nan
    sums = groups.sizes * _mean_residuals(groups, np.nan_to_num(pooled.coef[1:])) / pooled.resid_norm
    return float(rows**2 / (2 * pairs) * max((sums**2).sum() - 1, 0) ** 2)
