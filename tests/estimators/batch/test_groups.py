"""Each group of `ols_by` equals the single fit on its own rows."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import betahat as bh
from helpers.batch import KEYED, ROBUST, assert_member, assert_warnings_sum_up, panel
from helpers.messages import recorded, warns_exactly

EVERY = pytest.mark.parametrize("vcov", ROBUST + KEYED, ids=lambda vcov: getattr(vcov, "kind", vcov))


def assert_groups(formula, data, by="group", **options):
    with recorded() as of_batch:
        fits = bh.ols_by(formula, data, by, **options)
    least, of_members = len(fits.names) + 1, []
    assert list(fits.keys) == sorted(data[by].dropna().unique())
    for at, key in enumerate(fits.keys):
        rows = (data[by] == key).to_numpy()
        fit = assert_member(fits, at, lambda rows=rows: bh.ols(formula, data[rows], **options), least, said=of_members)
        np.testing.assert_allclose(fits.resid[rows], np.nan if fit is None else fit.resid, atol=1e-8)
    assert (fits.status == "ok").any()
    assert_warnings_sum_up(of_batch, of_members)
    return fits


@EVERY
@pytest.mark.parametrize(("weights", "shuffled"), [(None, True), ("w", True), ("w", False)])
def test_each_group_equals_its_single_fit(rng, vcov, weights, shuffled):
    data = panel(rng, shuffled=shuffled)
    assert_groups("y ~ x * z + flag", data, vcov=vcov, weights=weights, entity="firm", time="year")


@pytest.mark.parametrize("vcov", ROBUST)
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ z + flag - 1", "y ~ 1"])
def test_groups_on_each_instruction_set(rng, instruction_set, formula, vcov):
    assert_groups(formula, panel(rng, firms=12), "firm", vcov=vcov, weights="w")


@pytest.mark.parametrize("vcov", ["iid", "hc1", bh.cluster("firm")], ids=["iid", "hc1", "cluster"])
@pytest.mark.parametrize("effects", ["firm", "firm + year", "office:year"])
def test_groups_absorb_their_own_effects(rng, effects, vcov):
    assert_groups(f"y ~ x + z | {effects}", panel(rng, firms=60, groups=5), vcov=vcov)


@pytest.mark.parametrize("seed", range(12))
def test_awkward_groups_follow_the_rank_rule(seed):
    rng = np.random.default_rng(seed)
    data = panel(rng, firms=24).astype({"z": float})
    faults = [
        lambda part: part.assign(z=0.1),
        lambda part: part.assign(z=0.0),
        lambda part: part.assign(z=part.x / 3),
        lambda part: part.assign(z=part.z * 1e-170),
        lambda part: part.assign(z=part.z * 1e170),
        lambda part: part.assign(z=part.z + 1e8),
        lambda part: part.assign(y=2.5),
        lambda part: part.assign(y=np.nan),
        lambda part: part.assign(z=np.arange(len(part)) == 3),
        lambda part: part.assign(x=1 - part.flag),
        lambda part: part.head(rng.integers(1, 6)),
    ]
    data = pd.concat([faults[rng.integers(len(faults))](part) for _, part in data.groupby("firm")]).astype({"z": float})
    formula = "y ~ x + flag + z" + " - 1" * (seed % 3 == 0)
    options = {"vcov": ROBUST[seed % 5], "weights": "w" if seed % 2 else None}
    with recorded() as of_batch:
        fits = bh.ols_by(formula, data, "firm", **options)
    of_members = []
    for at, key in enumerate(fits.keys):
        rows = data[data.firm == key]
        single = partial(bh.ols, formula, rows, **options)
        units = [max(1, rows.z.abs().max()) if name == "z" else 1 for name in fits.names]
        if rows.y.nunique() > 1 or "- 1" in formula:  # for a constant y, t and p are ratios of rounding errors
            assert_member(fits, at, single, len(fits.names) + 1, 1e-6, of_members, units)
        else:
            assert np.isnan(fits.r2[at])
            if fits.status[at] == "ok":
                with recorded() as said:
                    single()
                of_members += said
    assert_warnings_sum_up(of_batch, of_members)


@pytest.mark.parametrize("sizes", [[150_000, *[7] * 3000], [30_000] * 5, [600, 512, 513, 20] * 30])
def test_large_and_uneven_groups_have_the_same_bits_on_any_threads(rng, set_threads, sizes):
    key = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    data = pd.DataFrame({"key": key, "x": rng.normal(size=len(key)), "y": rng.normal(size=len(key))})
    runs = []
    for threads in (1, 3):
        set_threads(threads)
        runs.append(bh.ols_by("y ~ x", data, "key", vcov="hc1"))
    assert (runs[0].coef == runs[1].coef).all() and (runs[0].se == runs[1].se).all()
    for at in (0, 1, 2, len(sizes) - 1):
        rows = data[key == at]
        expected = sm.OLS(rows.y, sm.add_constant(rows.x)).fit(cov_type="HC1")
        np.testing.assert_allclose([runs[0].coef[at], runs[0].se[at]], [expected.params, expected.bse], rtol=1e-8)
        np.testing.assert_allclose(runs[0].resid[key == at], expected.resid, atol=1e-10)


def test_a_group_without_the_base_level_has_no_contrasts_but_the_right_residuals(rng):
    data = panel(rng, groups=3)
    data = data[(data.group != 1) | (data.office != 0)]
    with warns_exactly("base level of 'C\\(office\\)'", "Omitted.* in 1 of 3 fits"):
        fits = bh.ols_by("y ~ x + z * C(office)", data, "group")
    own = bh.ols("y ~ x + z * C(office)", data[data.group == 1])
    assert [name for name, value in zip(fits.names, fits.coef[1]) if not np.isnan(value)] == ["x"]
    assert np.isfinite(fits.coef[[0, 2]]).all()
    assert fits.coef[1, 1] == pytest.approx(own["x"].coef)
    np.testing.assert_allclose(fits.resid[data.group == 1], own.resid, atol=1e-9)
    assert fits[1].names == own.names


def test_a_group_is_a_full_fit_with_lags_from_the_whole_table(rng):
    data = panel(rng)
    with warns_exactly("base level of 'C\\(office\\)'", "Omitted.*'C\\(office\\)"):
        fits = bh.ols_by("y ~ L(x) + C(office)", data, ["year", "flag"], entity="firm", time="year", vcov="hc1")
    joined = data.merge(data[["firm", "year", "x"]].assign(year=data.year + 1), on=["firm", "year"], how="left")
    expected = bh.ols("y ~ x_y + C(office)", joined[(joined.year == 2005) & ~joined.flag], vcov="hc1")
    fit = fits[2005, False]
    np.testing.assert_allclose(fit.resid, expected.resid, atol=1e-9)
    clustered = bh.cluster("office")
    assert fit.with_vcov(clustered)["L(x)"].se == pytest.approx(expected.with_vcov(clustered)["x_y"].se)
    assert (2005, False) in fits and (1999, False) not in fits
    with pytest.raises(bh.Error, match="no group"):
        fits[2005]
    with pytest.raises(bh.Error, match="no usable rows"):
        fits[2000, True]


def test_shuffled_groups_of_many_columns_of_mixed_types(rng):
    types = [np.float64] * 10 + [np.int8, np.int8, np.float32, np.int64, np.float64]
    data = {f"x{j}": rng.integers(0, 50, 40_000).astype(dtype) for j, dtype in enumerate(types)}
    X, y, group = (
        np.column_stack([np.ones(40_000), *data.values()]),
        rng.normal(size=40_000),
        rng.integers(0, 200, 40_000),
    )
    fits = bh.ols_by("y ~ " + " + ".join(data), data | {"y": y, "g": group}, "g")
    np.testing.assert_allclose(
        fits.coef, [np.linalg.lstsq(X[group == g], y[group == g], rcond=None)[0] for g in range(200)], atol=1e-12
    )
