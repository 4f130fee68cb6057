"""`ols`, `ols_xy` and `Fit`: every figure, and every layout that the kernel reads."""

import copy
import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import betahat as bh
from betahat.errors import warn
from helpers import reference


def with_constant(X):
    return np.column_stack([np.ones(len(X)), X])


@pytest.fixture
def data(rng):
    table = pd.DataFrame(rng.normal(size=(80, 3)), columns=["x", "z", "y"])
    return table.assign(y=table.y + table.x + 2, g=np.arange(80) % 3, w=rng.lognormal(size=80), f=np.arange(80) % 4)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + z - 1", "y ~ C(g) + x - 1", "y ~ x + C(g)"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("vcov", ["iid", "HC0", "hc1", "Hc2", "hc3"])
def test_every_figure_equals_statsmodels(data, formula, weights, vcov):
    fit = bh.ols(formula, data, vcov=vcov, weights=weights)
    w = data.w / data.w.mean() if weights else np.ones(len(data))
    model = smf.wls(formula, data, weights=w)
    plain = model.fit()
    whitened = sm.OLS(model.wendog, model.wexog).fit(cov_type="nonrobust" if vcov == "iid" else vcov, use_t=True)
    order = [list(plain.params.index).index(name) for name in fit.names]
    figures = [whitened.params, whitened.bse, whitened.tvalues, whitened.pvalues, *whitened.conf_int(0.1).T]
    assert_allclose([fit.coef, fit.se, fit.t, fit.p, *fit.ci(0.9).T], np.array(figures)[:, order], rtol=1e-9)
    assert (fit.n, fit.df_model, fit.df_resid) == (plain.nobs, plain.df_model, plain.df_resid)
    assert_allclose([fit.rss, fit.ess, fit.r2, fit.r2_adj], [plain.ssr, plain.ess, plain.rsquared, plain.rsquared_adj])
    assert_allclose([fit.rmse**2, fit.tss], [plain.scale, plain.ssr + plain.ess])
    assert_allclose([fit.loglik, fit.aic, fit.bic], [whitened.llf, whitened.aic, whitened.bic])
    assert_allclose([fit.resid, fit.fitted], [plain.resid, plain.fittedvalues], atol=1e-12)
    assert_allclose(fit.with_vcov("iid").f.stat, plain.mse_model / plain.mse_resid)


LAYOUTS = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "unaligned": lambda X: np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_types(rng, layout, instruction_set):
    for dtype in ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]:
        values = rng.uniform(-100, 100, (531, 12))
        values = (values > 0 if dtype == "?" else np.abs(values) * 2 if dtype[0] == "u" else values).astype(dtype)
        laid_out = LAYOUTS[layout](values)
        expected = reference.ols(with_constant(values[:, 1:]), values[:, 0], "hc1")
        reference.assert_agrees(bh.ols_xy(laid_out[:, 1:], laid_out[:, 0], vcov="robust"), expected)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 8, 9, 17, 46, 47, 49, 130, 167, 260, 520])
def test_widths(rng, width, instruction_set):
    n = 2 * width + 301
    X, y, w, groups = rng.normal(size=(n, width)), rng.normal(size=n), rng.lognormal(size=n), rng.integers(0, 40, n)
    X[5, -1] = y[n - 1] = np.nan
    rows = np.isfinite(X[:, -1] + y)
    for kind, vcov, order in [("hc3", "hc3", "C"), ("cluster", bh.cluster(groups), "F")]:
        keys = [groups[rows]] * (kind == "cluster")
        expected = reference.ols(with_constant(X[rows]), y[rows], kind, weights=w[rows], clusters=keys)
        reference.assert_agrees(bh.ols_xy(np.asarray(X, order=order), y, vcov=vcov, weights=w), expected)


def test_every_row_count_about_the_edges_of_a_block(rng, instruction_set):
    X, y = rng.normal(size=(1030, 3)), rng.normal(size=1030)
    for n in [*range(5, 20), *(edge + step for edge in (128, 256, 512, 1024) for step in (-1, 0, 1))]:
        reference.assert_agrees(bh.ols_xy(X[:n], y[:n], vcov="hc0"), reference.ols(with_constant(X[:n]), y[:n], "hc0"))


@pytest.mark.parametrize("lost", [slice(0, 1), slice(0, 2500), slice(600, None), slice(None, None, 2), slice(9, 2990)])
@pytest.mark.parametrize("where", ["x", "y", "weights", "zero weight", "cluster"])
def test_rows_with_anything_missing_are_left_out(rng, lost, where):
    x, y, w, groups = (
        rng.normal(size=3000) + 1e4,
        rng.normal(size=3000),
        rng.lognormal(size=3000),
        np.arange(3000.0) % 7,
    )
    rows = np.ones(3000, bool)
    rows[lost] = False
    expected = reference.ols(with_constant(x[rows]), y[rows], "cluster", weights=w[rows], clusters=[groups[rows]])
    x[lost] = 1e300  # a row that is left out leaves no trace
    {"x": x, "y": y, "cluster": groups}.get(where, w)[lost] = 0 if where == "zero weight" else np.nan
    fit = bh.ols_xy(x, y, weights=w, vcov=bh.cluster(groups))
    reference.assert_agrees(fit, expected)
    assert_array_equal([fit.used, ~np.isnan(fit.resid), ~np.isnan(fit.fitted)], [rows] * 3)
    assert fit.n_dropped == (~rows).sum()


@pytest.mark.parametrize(
    "formula", ["y ~ log(x)", "y ~ log(x) + C(g)", "y ~ log(x) | g", "y ~ I(1 / x)", "y ~ C(sign(1 / x))"]
)
def test_undefined_values_are_left_out_with_a_warning(data, formula):
    data = data.assign(x=np.r_[0, 0, np.nan, data.w[3:]])
    with pytest.warns(bh.FitWarning, match=r"x\)+' is infinite or undefined in 2 rows"):
        fit = bh.ols(formula, data)
    assert_allclose(fit.coef, bh.ols(formula, data[3:]).coef)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"weights": "v"}),
        ("y ~ x + C(g)", {"freq": "v"}),
        ("y ~ x", {"vcov": bh.cluster("v")}),
        ("y ~ C(v)", {}),
        ("y ~ x | v", {}),
    ],
)
def test_infinite_weights_and_keys_are_left_out_with_a_warning(data, formula, options):
    data = data.assign(v=np.r_[np.inf, np.inf, data.f[2:] + 1])
    with pytest.warns(bh.FitWarning, match="'v' is infinite or undefined in 2 rows"):
        fit = bh.ols(formula, data, **options)
    assert_allclose(fit.se, bh.ols(formula, data[2:], **options).se)


@pytest.mark.parametrize("vcov", ["iid", "hc1", "hc2", "hc3", bh.cluster("g")])
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x | g"])
def test_frequencies_equal_repeated_rows(data, formula, vcov):
    fits = bh.ols(formula, data, freq="f", vcov=vcov), bh.ols(formula, data.loc[data.index.repeat(data.f)], vcov=vcov)
    assert_allclose(*([*fit.coef, *fit.se, fit.n, fit.rss, fit.r2_adj, fit.loglik, fit.bic] for fit in fits))


@pytest.mark.parametrize("scale", [1e-250, 1e-20, 1e20, 1e250])
def test_the_scale_of_analytic_weights_does_not_matter(data, scale):
    for formula in ("y ~ x", "y ~ x | g"):
        fits = [bh.ols(formula, data, weights=data.w * each, vcov="hc2") for each in (1, scale)]
        assert_allclose(*([*fit.coef, *fit.se, fit.rmse, fit.r2] for fit in fits), rtol=1e-12)


def test_degenerate_fits(rng):
    line = bh.ols_xy([1, 2], [3, 5])
    assert_allclose(line.coef, [1, 2])
    assert np.isnan([*line.se, *line.p, line.rmse, line.f.stat]).all()
    flat = bh.ols_xy(rng.normal(size=30), np.full(30, 0.1))
    assert np.isnan(flat.r2) and flat.coef == pytest.approx([0.1, 0])
    mean = bh.ols("y ~ 1", {"y": [1, 2, 6]})
    assert (mean.coef[0], mean.r2, mean.df_model) == (pytest.approx(3), 0, 0)
    assert all("Intercept" in fit.summary() for fit in (line, flat, mean))


def test_names(data):
    X = data[["x", "z"]]
    assert bh.ols_xy(X.to_numpy(), data.y.to_numpy()).names == ["Intercept", "x1", "x2"]
    assert bh.ols_xy(X, data.y, intercept=False).names == ["x", "z"]
    assert bh.ols_xy(X, data.y, names=["a", "b"]).names == ["Intercept", "a", "b"]
    fit = bh.ols("y ~ x + I(x^2)", data)
    row = fit["I(x**2)"]
    assert_array_equal([row.coef, row.se, row.t, row.p, *row.ci()], fit.tidy().iloc[2, 1:])
    with pytest.raises(bh.Error, match="Did you mean 'Intercept'"):
        fit["intercept"]


def test_a_fit_is_immutable(data):
    for fit in (bh.ols("y ~ x", data), bh.ols_xy(data[["x"]].to_numpy(), data.y.to_numpy())):
        with pytest.raises(AttributeError):
            fit.coef = 0
        for array in (fit.coef, fit.se, fit.t, fit.p, fit.vcov, fit.resid, fit.fitted, fit.used):
            assert not array.flags.writeable
        fit.names.clear()
        assert len(fit.names) == 2
        assert_array_equal(copy.deepcopy(fit).resid, fit.resid)


def test_the_summary_and_the_tables():
    """Anscombe (1973) gives these sums of squares to two decimals."""
    fit = bh.ols("y1 ~ x1", bh.datasets.anscombe())
    assert_allclose(fit.anova()[["ss", "df"]], [[27.5, 1], [13.75, 9], [41.25, 10]], atol=0.03)
    lines = [" ".join(line.split()) for line in str(fit).splitlines()]
    assert lines[0] == "Source | SS df MS Number of obs = 11"
    assert "x1 | .5000909 .1179055 4.24 0.002 .2333701 .7668117" in lines
    page = bh.ols("y ~ `<b>`", {"y": [1, 2, 4], "<b>": [0, 1, 2]})._repr_html_()
    assert "&lt;b&gt;</td>" in page


@pytest.mark.parametrize("intercept", [True, False])
def test_predictions_on_plain_arrays(rng, intercept, instruction_set):
    X, y, new = rng.normal(size=(30, 3)), rng.normal(size=30), rng.normal(size=(11, 3))
    fit = bh.ols_xy(X, y, intercept=intercept)
    coef = np.linalg.lstsq(np.column_stack([np.full(30, intercept), X]), y, rcond=None)[0]
    new[2, 1] = np.nan
    for given in (new, np.asfortranarray(new), new[::-2], new[:0], np.ma.masked_invalid(new), new.tolist()):
        np.testing.assert_allclose(fit.predict(given), coef[0] + np.asarray(given) @ coef[1:])
    new[5, 2] = np.inf
    with pytest.warns(bh.FitWarning, match="'x3' is infinite"):
        assert np.isnan(fit.predict(new)).nonzero()[0].tolist() == [2, 5]
    with pytest.raises(bh.Error, match="3 regressors, but the data has 2 columns"):
        fit.predict(new[:, :2])


def test_an_array_reshaped_in_place_leaves_the_fit_as_it_was(rng):
    X = rng.normal(size=(30, 2))
    y = rng.normal(size=30)
    fit, expected = bh.ols_xy(X, y), bh.ols_xy(X.copy(), y).resid
    X.resize((20, 3), refcheck=False)
    assert (fit.names, fit.n) == (["Intercept", "x1", "x2"], 30)
    np.testing.assert_array_equal(fit.resid, expected)


@pytest.mark.parametrize("lost", ["y", "x", "w", "h"])
def test_a_level_goes_with_the_last_of_its_usable_rows(rng, lost):
    data = pd.DataFrame(rng.uniform(1, 2, (60, 3)), columns=["y", "x", "w"])
    data = data.assign(g=np.arange(60) % 6, h=np.arange(60) // 30 * 1.0)
    data.loc[(data.g == 0) | ((data.g == 3) & (data.index < 50)), lost] = np.nan
    fit, complete = (bh.ols("y ~ x + C(g) + C(h)", rows, weights="w") for rows in (data, data.dropna()))
    assert fit.names == complete.names and "C(g)[T.1]" not in fit.names and "C(g)[T.3]" in fit.names
    np.testing.assert_allclose(fit.coef, complete.coef)


@pytest.mark.filterwarnings("ignore:The clustered variance")
@pytest.mark.parametrize("library", ["pandas", "polars", "named array"])
@pytest.mark.parametrize("keys", [0, 1, 2])
def test_small_frames_and_named_arrays_keep_their_names_and_rows(rng, library, keys):
    data = pd.DataFrame(rng.normal(size=(90, 3)), columns=["fees", "size", "age"])
    ids = [np.arange(90) // 3, np.arange(90) % 17][:keys]
    table = pl.from_pandas(data) if library == "polars" else data.copy()
    X, y, names = table[["size", "age"]], table["fees"], None
    if library == "named array":
        X, y, names = X.to_numpy(), y.to_numpy(), ["size", "age"]
    fit = bh.ols_xy(X, y, names=names, vcov=bh.cluster(*ids) if keys else "iid")
    full = np.column_stack([np.ones(90), data["size"], data.age])
    expected = reference.ols(full, data.fees, "cluster" if keys else "iid", clusters=[each.copy() for each in ids])
    reset = bh.reset(bh.ols("fees ~ size + age", data, vcov=bh.cluster(*ids) if keys else "iid", freq=np.ones(90)))
    for each in ids:
        each[:] = 0
    if library == "pandas":
        X.loc[3, "size"] = 99
    reference.assert_agrees(fit, expected)
    assert (fit.names, fit.outcome) == (["Intercept", "size", "age"], "y" if names else "fees")
    assert list(fit.clusters) == [[], ["cluster"], ["cluster 1", "cluster 2"]][keys]
    assert isinstance(fit.with_vcov(bh.newey_west(1)).tidy(), pl.DataFrame if library == "polars" else pd.DataFrame)
    np.testing.assert_allclose(bh.reset(fit).stat, reset.stat)


def test_a_warning_from_a_member_made_on_demand_names_the_users_line():
    class Message(str):
        member = functools.cached_property(warn)

    with pytest.warns(bh.FitWarning, match="late") as caught:
        _ = Message("late").member
    assert caught[0].filename == __file__
