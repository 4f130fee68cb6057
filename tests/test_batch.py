"""Each member of a batch equals the single fit on its own rows. All data here is simulated."""

import io
import pickle
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

import betahat as bh
from betahat import progress
from exact import digits, exact_ols, lapack_qr

pytestmark = pytest.mark.filterwarnings("ignore::betahat.FitWarning")

ROBUST = ["iid", "hc0", "hc1", "hc2", "hc3"]
KEYED = [bh.cluster("firm"), bh.cluster("firm", "office"), bh.newey_west(2), bh.newey_west(), bh.driscoll_kraay(1)]
EVERY = pytest.mark.parametrize("vcov", ROBUST + KEYED, ids=lambda vcov: getattr(vcov, "kind", vcov))


def panel(rng, firms=40, years=14, groups=9, shuffled=True):
    """Firm-years with gaps, missing cells, zero weights, and groups of very different sizes."""
    firm, year = np.divmod(np.flatnonzero(rng.random(firms * years) < 0.9), years)
    n = len(firm)
    data = pd.DataFrame({"firm": firm, "year": 2000 + year, "office": rng.integers(0, 5, n)})
    data["group"] = np.sort((groups * rng.random(firms) ** 2).astype(int))[firm]
    data["x"], data["z"] = rng.normal(50, 2, n), rng.exponential(size=n).astype("float32")
    data["flag"], data["w"] = rng.random(n) < 0.4, rng.exponential(size=n) * (rng.random(n) < 0.95)
    data["y"] = data.x - 2 * data.z + data.flag + rng.normal(size=n) * (1 + data.z)
    data.loc[rng.random(n) < 0.04, "x"] = np.nan
    return data.sample(frac=1, random_state=1).reset_index(drop=True) if shuffled else data


def assert_member(fits, at, single, least, rtol=1e-8):
    """`single` makes the fit on the member's rows. Returns it, or None where neither could be fitted."""
    try:
        fit = single()
    except bh.Error:
        fit = None
    if fit is None or fit.n < least:
        assert fits.status[at] != "ok"
        assert np.isnan(fits.coef[at]).all() and np.isnan(fits.se[at]).all() and np.isnan(fits.r2[at])
        return None
    assert (fits.status[at], fits.n[at]) == ("ok", fit.n)
    for name in ("coef", "se", "p", "r2", "r2_adj", "rmse"):
        np.testing.assert_allclose(getattr(fits, name)[at], getattr(fit, name), rtol=rtol, atol=1e-9, err_msg=name)
    return fit


def assert_groups(formula, data, by="group", **options):
    fits = bh.ols_by(formula, data, by, **options)
    assert list(fits.keys) == sorted(data[by].dropna().unique())
    for at, key in enumerate(fits.keys):
        rows = (data[by] == key).to_numpy()
        fit = assert_member(fits, at, lambda rows=rows: bh.ols(formula, data[rows], **options), len(fits.names) + 1)
        np.testing.assert_allclose(fits.resid[rows], np.nan if fit is None else fit.resid, atol=1e-8)
    assert (fits.status == "ok").any()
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
    fits = bh.ols_by(formula, data, "firm", **options)
    for at, key in enumerate(fits.keys):
        rows = data[data.firm == key]
        if rows.y.nunique() > 1 or "- 1" in formula:  # for a constant y, t and p are ratios of rounding errors
            assert_member(fits, at, lambda rows=rows: bh.ols(formula, rows, **options), len(fits.names) + 1, 1e-6)
        else:
            assert np.isnan(fits.r2[at])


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
    with pytest.warns(bh.FitWarning, match="base level of 'C\\(office\\)'"):
        fits = bh.ols_by("y ~ x + z * C(office)", data, "group")
    own = bh.ols("y ~ x + z * C(office)", data[data.group == 1])
    assert [name for name, value in zip(fits.names, fits.coef[1]) if not np.isnan(value)] == ["x"]
    assert np.isfinite(fits.coef[[0, 2]]).all()
    assert fits.coef[1, 1] == pytest.approx(own["x"].coef)
    np.testing.assert_allclose(fits.resid[data.group == 1], own.resid, atol=1e-9)
    assert fits[1].names == own.names


def test_a_group_is_a_full_fit_with_lags_from_the_whole_table(rng):
    data = panel(rng)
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


def test_statuses_warnings_summary_and_table(rng):
    data = panel(rng, firms=6, shuffled=False).assign(name=lambda d: "F" + d.firm.astype(str))
    data.loc[data.firm == 1, "y"] = np.nan
    data.loc[data.firm > 3, "z"] = 1
    data = data[(data.firm != 2) | (data.year < 2002)]
    with warnings.catch_warnings(record=True, action="always") as said:
        fits = bh.ols_by("y ~ x + z", pl.from_pandas(data), "name")
    assert [str(each.message) for each in said] == ["Omitted, as collinear with earlier columns: 'z' in 2 of 4 fits."]
    assert list(fits.status) == ["ok", "no usable rows", "too few rows", "ok", "ok", "ok"]
    assert "4 of 6 regressions fitted" in str(fits) and "Not fitted, too few rows: 1" in str(fits)
    table = fits.tidy()
    assert table.shape == (18, 9) and table.row(10)[:3] == ("F3", "x", fits.coef[3, 1])
    np.testing.assert_allclose(fits.ci(0.9)[3], fits["F3"].ci(0.9))


def assert_windows(formula, data, window, least, step=7, **options):
    fits = bh.ols_rolling(formula, data, window, min_obs=least, entity="firm", time="year", **options)
    for at in range(0, len(data), step):
        firm, year = data.firm[at], data.year[at]
        rows = data[(data.firm == firm) & (data.year <= year) & (data.year > year - (window or np.inf))]
        single = lambda rows=rows: bh.ols(formula, rows, entity="firm", time="year", **options)  # noqa: E731
        fit = assert_member(fits, at, single, least, rtol=1e-7)
        expected = np.nan if fit is None else fit.resid[rows.index.get_loc(at)]
        np.testing.assert_allclose(fits.resid[at], expected, atol=1e-8)
    assert (fits.status == "ok").any()


@pytest.mark.parametrize("vcov", [*ROBUST, bh.cluster("office"), *KEYED[2:]], ids=lambda v: getattr(v, "kind", v))
@pytest.mark.parametrize(("window", "weights", "shuffled"), [(12, None, False), (12, "w", True), (None, "w", True)])
def test_each_window_equals_its_single_fit(rng, vcov, window, weights, shuffled):
    data = panel(rng, firms=4, years=45, shuffled=shuffled)
    assert_windows("y ~ x + z", data, window, 7, vcov=vcov, weights=weights)


@pytest.mark.parametrize("formula", ["y ~ x + flag", "y ~ z - 1", "y ~ x + z + I(x - z)", "y ~ x | office"])
def test_windows_on_each_instruction_set(rng, instruction_set, formula):
    assert_windows(formula, panel(rng, firms=3, years=60).astype({"z": float}), 20, 8)


@pytest.mark.parametrize("window", [700, 9000, None])
def test_long_windows_across_many_tasks(rng, window):
    data = panel(rng, firms=2, years=12_000, shuffled=False)
    data.loc[5000, "x"] = 1e12
    assert_windows("y ~ x + z", data, window, 10, step=997)


def test_windows_too_wide_for_lanes(rng):
    data = pd.DataFrame(rng.normal(size=(150, 31)), columns=["y", *(f"x{j}" for j in range(30))])
    formula = "y ~ " + " + ".join(data.columns[1:])
    assert_windows(formula, data.assign(firm=0, year=range(150)), 60, 60, step=30)


def test_windows_by_row_within_entities_and_rows_with_no_time(rng):
    data = panel(rng, firms=3, years=30).dropna().reset_index(drop=True)
    fits = bh.ols_rolling("y ~ x", data, 10, entity="firm")
    rows = data[data.firm == 1].iloc[5:15]
    np.testing.assert_allclose(fits.coef[rows.index[-1]], np.polyfit(rows.x, rows.y, 1)[::-1])
    undated = bh.ols_rolling(
        "y ~ x", data.assign(year=data.year.where(data.index != 4)), 10, entity="firm", time="year"
    )
    assert undated.status[4] == "no time"


def test_a_window_without_the_base_level_has_no_contrasts():
    data = pd.DataFrame({"y": np.arange(16.0) ** 2, "s": list("abcabcbcbcbcbcab")})
    fits = bh.ols_rolling("y ~ s", data, 6)
    assert list(np.isfinite(fits.coef[5:, 1])) == [True] * 4 + [False] * 5 + [True] * 2
    assert np.isfinite(fits.resid[5:]).all()


@pytest.mark.parametrize("route", ["grouped", "rolling", "outcomes", "stacked"])
@pytest.mark.parametrize("condition", [1e1, 1e3, 1e6, 1e9, 1e12])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e6, 1), (3, 1e-40)])
def test_ten_digits_or_no_fewer_than_lapack(rng, instruction_set, route, condition, offset, scale):
    n, p = 30, 3
    left, right = np.linalg.qr(rng.normal(size=(n, p)))[0], np.linalg.qr(rng.normal(size=(p, p)))[0]
    X = (left * np.geomspace(1, 1 / condition, p) @ right + min(offset, 1e11 / condition)) * scale
    y = X @ rng.normal(size=p) / scale + 1e-2 * rng.normal(size=n)
    data = pd.DataFrame(np.vstack([rng.normal(size=(n, p + 1)), np.c_[X, y]]), columns=[*"abc", "y"])
    fits = {
        "grouped": lambda: bh.ols_by("y ~ a + b + c", data.assign(g=data.index // n), "g"),
        "rolling": lambda: bh.ols_rolling("y ~ a + b + c", data, n),
        "outcomes": lambda: bh.ols_batch(X, np.tile(y[:, None], 40)),
        "stacked": lambda: bh.ols_batch(X[None], y[None]),
    }[route]()
    design = np.c_[np.ones(n), X]
    for ours, exact, lapack in zip((fits.coef[-1], fits.se[-1]), exact_ols(design, y), lapack_qr(design, y)):
        assert digits(ours, exact) >= min(10, digits(lapack, exact))


@pytest.mark.parametrize("vcov", [*ROBUST, "cluster", bh.newey_west(3)], ids=lambda vcov: getattr(vcov, "kind", vcov))
@pytest.mark.parametrize(("count", "order", "intercept"), [(5, "C", True), (70, "C", True), (41, "F", False)])
@pytest.mark.parametrize("holes", [False, True])
def test_each_outcome_equals_its_single_fit(rng, instruction_set, vcov, count, order, intercept, holes):
    X = rng.normal(3, 1, (203, 3))
    Y = np.asarray(X @ rng.normal(size=(3, count)) + rng.normal(size=(203, count)), order=order)
    if holes:
        X[:, 2], X[7, 0], Y[11, 1], Y[:, 2], Y[:, 3] = X[:, 0] - X[:, 1], np.nan, np.nan, np.nan, 1e9 + Y[:, 3]
    options = {"vcov": bh.cluster(np.arange(203) % 17) if vcov == "cluster" else vcov, "intercept": intercept}
    fits = bh.ols_batch(X, Y, **options)
    for at in [*range(5), count - 1]:
        fit = assert_member(fits, at, lambda at=at: bh.ols_xy(X, Y[:, at], **options), 1)
        np.testing.assert_allclose(fits.resid[:, at], np.nan if fit is None else fit.resid, rtol=1e-9, atol=1e-6)


@pytest.mark.parametrize("vcov", [*ROBUST, "cluster", bh.newey_west(1)], ids=lambda vcov: getattr(vcov, "kind", vcov))
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda a: a.astype("float32")[:, ::-1]])
def test_each_stacked_problem_equals_its_single_fit(rng, vcov, layout):
    X, Y = rng.normal(size=(19, 25, 3)), rng.normal(size=(19, 25))
    X[2, :, 1], X[3, 4, 0], Y[4] = 7, np.inf, np.nan
    X, Y = layout(X), layout(Y)
    vcov = bh.cluster(np.arange(25) % 6) if vcov == "cluster" else vcov
    fits = bh.ols_batch(X, Y, vcov=vcov)
    for at in range(19):
        fit = assert_member(fits, at, lambda at=at: bh.ols_xy(X[at], Y[at], vcov=vcov), 1)
        np.testing.assert_allclose(fits.resid[at], np.nan if fit is None else fit.resid, atol=1e-9)


def test_outcomes_from_a_table_keep_their_names(rng):
    X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["mkt", "smb"])
    Y = pd.DataFrame({"a": pd.array([None, *range(29)], "Int64"), "b": rng.normal(size=30)})
    fits = bh.ols_batch(X, Y)
    assert (fits.names, list(fits.keys), list(fits.n)) == (["Intercept", "mkt", "smb"], ["a", "b"], [29, 30])
    with pytest.raises(bh.Error, match="index"):
        bh.ols_batch(X, Y[::-1])


@pytest.mark.parametrize("vcov", ["iid", "hc1", *KEYED[:3]], ids=lambda vcov: getattr(vcov, "kind", vcov))
@pytest.mark.parametrize("shuffled", [False, True])
def test_each_of_many_formulas_equals_ols(rng, vcov, shuffled):
    formulas = ["y ~ z", "y ~ z + x", "y ~ C(year) + z + flag", "z ~ y + flag", "y ~ C(office) - 1", "y ~ x + I(x**2)"]
    formulas += [
        "y ~ z | firm + year",
        "y ~ flag + z + group | firm + year",
        "y ~ x | firm + year",
        "y ~ y + z",
        "y ~ z",
    ]
    data, options = panel(rng, shuffled=shuffled), {"vcov": vcov, "weights": "w", "entity": "firm", "time": "year"}
    for formula, fit in zip(formulas, bh.ols_many(formulas, data, **options), strict=True):
        single = bh.ols(formula, data, **options)
        assert (fit.names, fit.n, fit.df_resid) == (single.names, single.n, single.df_resid)
        for name in ("coef", "se", "r2", "resid", "fitted"):
            np.testing.assert_allclose(getattr(fit, name), getattr(single, name), rtol=1e-7, atol=1e-9)
        np.testing.assert_allclose(fit.with_vcov("hc0").se, single.with_vcov("hc0").se, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("lags", [0, 3])
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + z | office"])
def test_fama_macbeth_regresses_the_periods_coefficients_on_a_constant(rng, formula, lags):
    data = panel(rng).query("year != 2006")
    periods = {year: bh.ols(formula, rows) for year, rows in data.groupby("year")}
    series = pd.DataFrame({"year": list(periods), "b": [each["z"].coef for each in periods.values()]})
    expected = bh.ols("b ~ 1", series, vcov=bh.newey_west(lags), time="year")["Intercept"]
    fit = pickle.loads(pickle.dumps(bh.fama_macbeth(formula, data, "year", lags=lags)))
    assert (fit["z"].coef, fit["z"].se, fit["z"].p) == pytest.approx((expected.coef, expected.se, expected.p))
    assert fit.test("z = 0").stat == pytest.approx(expected.t**2)
    assert fit.r2 == pytest.approx(np.mean([each.r2 for each in periods.values()]))
    assert fit.n == sum(each.n for each in periods.values())
    assert "Fama-MacBeth" in str(fit) and np.isnan(fit.loglik)
    with pytest.raises(bh.Error, match="no one analysis of variance"):
        fit.anova()


def test_pickled_fits_keep_results_and_no_rows(rng):
    fits = bh.ols_by("y ~ x", panel(rng), ["group", "flag"])
    again = pickle.loads(pickle.dumps(fits))
    pd.testing.assert_frame_equal(again.tidy(), fits.tidy())
    with pytest.raises(bh.Error, match="keep no rows"):
        _ = again.resid
    state = fits.__getstate__()
    for damage in ({"version": 2}, {"names": ["a"]}, {"arrays": {}}, {"labels": {"group": np.arange(2)}}):
        with pytest.raises(bh.Error, match="stored Fits"):
            bh.Fits.__new__(bh.Fits).__setstate__(state | damage)


def test_residuals_refuse_data_that_has_changed(rng):
    data = {"y": rng.normal(size=60), "x": rng.normal(size=60), "g": np.arange(60) % 3}
    batches = [bh.ols_by("y ~ x", data, "g"), bh.ols_rolling("y ~ x", data, 9), bh.ols_batch(data["x"], data["y"])]
    data["y"][30] += 1
    for ask in [*(lambda fits=fits: fits.resid for fits in batches), lambda: batches[0][0]]:
        with pytest.raises(bh.Error, match="changed"):
            ask()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: bh.ols_by("y ~ x", d, "frim"), "Did you mean 'firm'"),
        (lambda d: bh.ols_by("y ~ x", d, []), "by must name"),
        (lambda d: bh.ols_by("y ~ x", d, "firm", min_obs=2.5), "min_obs must be a whole number"),
        (lambda d: bh.ols_by("y ~ x", d[:0], "firm"), "no rows"),
        (lambda d: bh.ols_rolling("y ~ x", d, 0), "window must be"),
        (lambda d: bh.ols_rolling("y ~ x", d, 5, min_obs=6), "min_obs=6"),
        (lambda d: bh.ols_rolling("y ~ x", d, 5, time="year"), "entity="),
        (lambda d: bh.ols_batch(np.ones((5, 2)), np.ones((6, 3))), "lengths must match"),
        (lambda d: bh.ols_batch(np.ones((4, 5, 2)), np.ones((5, 4))), "Y \\(B, n\\)"),
        (lambda d: bh.ols_batch(d.x, d[["y"]].assign(ticker="IBM")), "'ticker' holds text"),
        (lambda d: bh.ols_many("y ~ x", d), "list of formulas"),
        (lambda d: bh.fama_macbeth("y ~ x", d[d.year == 2003], "year"), "at least two periods"),
    ],
)
def test_bad_input_names_the_cause(rng, call, words):
    with pytest.raises(bh.Error, match=words):
        call(panel(rng))


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    with progress.Progress(200, "Fitting") as advance:
        advance(50)
    assert ("Fitting:  25%" in stream.getvalue()) == terminal
