"""Stata's `xtreg`: the within, random-effects, between and pooled estimators."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat import _core
from betahat.data.columns import Floats, Mask
from betahat.errors import Error, counted, listed, warn
from betahat.estimators.outcome import read_estimate, warn_of_omitted
from betahat.estimators.panel_groups import Groups, clusters_of_groups
from betahat.estimators.result import Recipe, Result
from betahat.estimators.rows import ResidentRows, setting_of
from betahat.estimators.sample import Sample
from betahat.variance.choice import IID, Variance
from betahat.variance.keys import VarianceKeys, crossings


def panel_variance(variance: Variance, entity: Any) -> Variance:
    """As in xtreg, "robust" clusters by entity."""
    return Variance("cluster", (entity,)) if variance.robust else variance


@dataclass(frozen=True)
class PanelRows:
    """Residuals are y - x'b, less the entity's effect in the fixed-effects model."""

    groups: Groups
    result: Result
    keys: VarianceKeys
    entity: Any  # as the user gave it

    def used(self) -> Mask:
        return self.groups.pooled.used()

    def residuals(self) -> Floats:
        groups, slopes = self.groups, _slopes(self.result)
        if self.result.method in ("fe", "pooled"):
            return self._fitted_rows(VarianceKeys(IID, self.keys.time, []))[1].residuals()
        groups.pooled.checked_design()
        level = self.result.coef[0] + slopes @ groups.centres[1:-1] - groups.centres[-1]
        residuals: Floats = groups.combine(np.array([[-level, *-slopes, 1]]))[0]
        return residuals

    def fitted(self) -> Floats:
        fitted = self.residuals()
        return np.subtract(self.groups.model.y, fitted, out=fitted)

    def recipe(self) -> Recipe:
        groups, recipe = self.groups, self.groups.pooled.recipe()
        if self.result.method != "fe":
            return recipe
        labels = {groups.entity.name: groups.entity.levels[groups.present]}
        return replace(recipe, effects={groups.entity.name: (labels, _mean_residuals(groups, _slopes(self.result)))})

    def with_variance(self, variance: Variance) -> tuple[Result, "PanelRows"]:
        keys = self.groups.pooled.keys_for(panel_variance(variance, self.entity))
        result = _ESTIMATORS[self.result.method](self.groups, keys)
        result = replace(result, method=self.result.method, reported=self.result.reported)
        return result, PanelRows(self.groups, result, keys, self.entity)

    def regression(self) -> tuple[Result, ResidentRows]:
        """The same model as `ols` would fit it, for the diagnostics."""
        if self.result.method in ("re", "between"):
            raise Error(
                f"This check is of least squares on the rows, and model='{self.result.method}' fits transformed "
                "ones. Run it on the fit with model='pooled' or model='fe'."
            )
        return self._fitted_rows(self.keys)

    def _fitted_rows(self, keys: VarianceKeys) -> tuple[Result, ResidentRows]:
        sample, model = self.groups.sample, self.groups.model
        self.groups.pooled.checked_design()
        if self.result.method == "fe":
            sample = self.groups.absorbing
            model = replace(model, names=model.names[1:], regressors=model.regressors[1:])
        rows = ResidentRows(sample, model, _run(sample, keys, model.variables), keys)
        return rows.result(), rows


def fit_panel(groups: Groups, method: str, entity: Any) -> tuple[Result, PanelRows]:
    keys = groups.sample.variance
    result = _ESTIMATORS[method](groups, keys)
    if method == "fe" and result.omitted:
        warn(
            f"Omitted, as constant within '{groups.entity.name}' or collinear with earlier columns: "
            f"{listed(result.omitted, 20)}."
        )
    else:
        warn_of_omitted(result)
    figures, spread = groups.correlations(_slopes(result), within=method != "fe")
    figures |= result.reported
    if method == "fe":
        figures |= _fixed_effects_figures(groups, result, spread)
    elif method != "between":
        figures["effects_lm"] = _lagrange_multiplier(groups)
    if method == "re":
        figures |= {"r2": figures["r2_overall"], "r2_adj": math.nan}
    if "sigma_u" in figures:
        total = math.hypot(figures["sigma_u"], figures["sigma_e"])
        figures["rho"] = (figures["sigma_u"] / total) ** 2 if total else math.nan
    layout = {
        "entity": groups.entity.name,
        "groups": groups.count,
        "group_sizes": (int(groups.sizes.min()), int(groups.sizes.max())),
        "outcome_mean": float(groups.centres[-1] + groups.grand_means[-1]),
    }
    result = replace(result, method=method, reported=figures | layout)
    return result, PanelRows(groups, result, keys, entity)


def _run(sample: Sample, keys: VarianceKeys, variables: tuple[list[int], int]) -> _core.Estimate:
    return _core.fit(sample.design(variance=keys), [variables], keys.variance.number, keys.variance.lags)[0]


def _slopes(result: Result) -> Floats:
    return np.where(result.kept, result.coef, 0)[1:]


def _mean_residuals(groups: Groups, slopes: Floats) -> Floats:
    """Each group's mean of y - x'b, where b's intercept makes the mean over all rows zero."""
    residuals: Floats = groups.means[-1] - groups.mean_predictions(slopes)
    return residuals - np.average(residuals, weights=groups.sizes)


def _pooled(groups: Groups, keys: VarianceKeys) -> Result:
    variance, sample = keys.variance, groups.sample
    estimate = _core.with_variance(sample.design(variance=keys), groups.pooled.estimate, variance.number, variance.lags)
    return read_estimate(estimate, groups.model, setting_of(sample, keys))


def _within(groups: Groups, keys: VarianceKeys) -> Result:
    """The intercept is mean(y) - mean(x)'b, so the basis is the constant and the columns less their means."""
    estimate = _run(groups.absorbing, keys, groups.model.variables)
    result = read_estimate(estimate, groups.model, setting_of(groups.sample, keys))
    means = groups.centres + groups.grand_means
    shares, coef, se = result.shares.copy(), result.coef.copy(), result.se.copy()
    shares[0, 1:] = -(means[1:-1] * result.scale[1:]) @ shares[1:, 1:]
    coef[0] = means[-1] - _slopes(result) @ means[1:-1]
    variance = shares[0] @ result.basis_vcov @ shares[0]
    se[0] = math.sqrt(variance) / result.outcome_scale if variance >= 0 else math.nan
    return replace(result, coef=coef, se=se, shares=shares, total_length=result.within_length)


def _between(groups: Groups, keys: VarianceKeys) -> Result:
    model, kind = groups.model, keys.variance.kind
    if kind in ("newey_west", "driscoll_kraay"):
        raise Error("The between regression has one row for each entity, and no time. Use vcov='robust'.")
    if groups.count < len(model.names):
        raise Error(
            f"The between regression has {len(model.names):,} coefficients but only {counted(groups.count, 'group')} "
            f"of '{groups.entity.name}'. Use fewer regressors."
        )
    estimate = groups.between(model.regressors, keys.variance, crossings(clusters_of_groups(groups, keys)))
    result = read_estimate(estimate, model, setting_of(groups.sample, keys))
    rows = groups.pooled.estimate.rows
    return replace(result, n=rows, n_dropped=groups.sample.table.rows - rows, reported={"df_resid": result.df_resid})


def _variance_components(groups: Groups) -> tuple[float, float]:
    """Swamy and Arora's sigma_u and sigma_e, with the harmonic mean of the group sizes."""
    name = groups.entity.name
    within = _core.fit(groups.absorbing.design(), [groups.model.variables])[0]
    if within.df < 1:
        raise Error(f"Too few rows share a value of '{name}' to tell its effect from the error. Use model='pooled'.")
    between, rank = groups.between_squares()
    if groups.count <= rank:
        raise Error(
            f"Random effects need more groups than coefficients, and '{name}' has {groups.count:,}. "
            "Use fewer regressors, or model='fe'."
        )
    sigma_e = within.resid_length / math.sqrt(within.df)
    if sigma_e <= 16 * groups.noise[-1]:
        raise Error(
            f"The model fits '{groups.model.outcome}' exactly within each '{name}', which leaves random effects "
            "undefined. Use model='between' or model='fe'."
        )
    ratio = (between / sigma_e) ** 2 / (groups.count - rank) - np.mean(1 / groups.sizes)
    return sigma_e * math.sqrt(max(ratio, 0)), sigma_e


def _random(groups: Groups, keys: VarianceKeys) -> Result:
    """Least squares on z - theta mean(z) for each column z; 1 - theta = 1 / sqrt(1 + T (sigma_u / sigma_e)^2)."""
    sigma_u, sigma_e = _variance_components(groups)
    remainder = 1 / np.sqrt(1 + groups.sizes * (sigma_u / sigma_e) ** 2)
    columns = groups.combine(np.eye(len(groups.centres)))
    columns[0] = 0
    for column, means, centre in zip(columns, groups.means, [1, *groups.centres[1:]]):
        column += groups.by_level(remainder * (means + centre) - means).take(groups.entity.codes)
    terms = groups.derived_terms(list(columns), groups.noise)
    outcome, variance = len(terms), keys.variance
    design = groups.sample.design(terms, keys)
    estimate = _core.fit(design, [(list(range(1, outcome)), outcome)], variance.number, variance.lags)[0]
    result = read_estimate(estimate, groups.model, setting_of(groups.sample, keys))
    constant_only = _core.fit(groups.sample.design([terms[0], terms[-1]]), [([1], 2)])[0]
    return replace(
        result,
        df=math.inf,
        has_constant=True,
        total_length=constant_only.resid_length,
        basis_constant=np.eye(1, len(result.names))[0] / result.scale[0],
        reported={"sigma_u": sigma_u, "sigma_e": sigma_e},
    )


_ESTIMATORS = {"fe": _within, "re": _random, "between": _between, "pooled": _pooled}


def _fixed_effects_figures(groups: Groups, result: Result, spread: float) -> dict[str, float]:
    """`spread` is the root of x'b's sum of squares."""
    slopes, unit = _slopes(result), result.outcome_scale
    effects = _mean_residuals(groups, slopes) * unit
    pooled = groups.pooled.estimate
    if result.omitted:
        kept = np.flatnonzero(result.kept).tolist()
        pooled = _core.fit(groups.sample.design(), [(kept, groups.model.outcome_variable)])[0]
    with np.errstate(all="ignore"):
        gain = np.divide(pooled.resid_length, result.resid_length) ** 2 - 1
        shared = (groups.sizes * effects * (groups.mean_predictions(slopes) * unit)).sum()
        correlation = shared / (np.sqrt((groups.sizes * effects**2).sum()) * spread * unit)
    several = groups.count > 1
    return {
        "sigma_u": float(effects.std(ddof=1)) / unit if several else math.nan,
        "sigma_e": result.rmse,
        "r2_within": result.r2 if result.df_model or not result.total_length else 0.0,
        "corr_u_xb": float(correlation) if several and spread else math.nan,
        "effects_f": float(max(gain, 0) * result.df_resid / result.absorbed)
        if several and result.df_resid
        else math.nan,
    }


def _lagrange_multiplier(groups: Groups) -> float:
    """Breusch and Pagan's statistic in Baltagi and Li's form for unbalanced panels; 0 if it points below zero."""
    pooled = groups.pooled.estimate
    rows, pairs = groups.sizes.sum(), (groups.sizes * (groups.sizes - 1)).sum()
    if not pairs or groups.count < 2 or pooled.resid_length <= 16 * groups.noise[-1] * math.sqrt(rows):
        return math.nan
    sums = groups.sizes * _mean_residuals(groups, np.nan_to_num(pooled.coef[1:])) / pooled.resid_length
    return float(rows**2 / (2 * pairs) * max((sums**2).sum() - 1, 0) ** 2)
