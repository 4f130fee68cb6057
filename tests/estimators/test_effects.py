"""Absorbed effects against dummies, on each kind of graph that the solver tells apart."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import betahat as bh
from helpers import reference


def table(rng, **keys):
    n = len(keys["a"])
    effect = sum(rng.normal(size=key.max() + 1)[key] for key in keys.values())
    x = rng.normal(size=n) + effect
    y = x + 3 * effect + rng.normal(size=n)
    return pd.DataFrame({"y": y, "x": x, "z": rng.normal(size=n), "w": rng.lognormal(size=n), **keys})


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("effects", "vcov"), [("a", "iid"), ("a", "hc3"), ("a + b", "iid"), ("a + b", "hc1")])
def test_absorbing_equals_the_dummy_regression(seed, effects, vcov):
    rng = np.random.default_rng(seed)
    a = np.repeat(np.arange(18), rng.integers(6, 12, 18))
    data = table(rng, a=a, b=rng.integers(0, 3, len(a)) + 3 * (a % (1 + seed % 3)))  # in 1 to 3 components
    weights = data.w / data.w.mean() if seed % 2 else np.ones(len(data))
    fit = bh.ols(f"y ~ x + z | {effects}", data, vcov=vcov, weights=weights)
    model = smf.wls("y ~ x + z + " + " + ".join(f"C({name})" for name in effects[::4]), data, weights=weights)
    # The redundant dummies go first: statsmodels' own cutoff for them lies within rounding.
    ranks = [np.linalg.matrix_rank(model.exog[:, : j + 1], rtol=1e-9) for j in range(model.exog.shape[1])]
    dummies = sm.WLS(model.endog, model.exog[:, np.diff(ranks, prepend=0) > 0], weights).fit(
        cov_type="nonrobust" if vcov == "iid" else "hc1"
    )
    assert_allclose(fit.coef, dummies.params[-2:])
    assert_allclose(fit.fitted, dummies.fittedvalues, atol=1e-10)
    assert_allclose([fit.df_resid, fit.r2, fit.r2_adj], [dummies.df_resid, dummies.rsquared, dummies.rsquared_adj])
    if vcov == "hc3":
        assert_allclose(fit.se, bh.ols("y ~ x + z + C(a)", data, vcov=vcov, weights=weights).se[1:3])
    else:
        assert_allclose(fit.se, dummies.bse[-2:])
    assert fit.r2_within == pytest.approx(1 - fit.rss / bh.ols(f"y ~ 1 | {effects}", data, weights=weights).rss)


GRAPHS = {
    "small": lambda a, rng: {"b": rng.integers(0, 12, len(a))},
    "well connected": lambda a, rng: {"b": rng.integers(0, 300, len(a))},
    "a chain": lambda a, rng: {"b": a // 2 + (rng.random(len(a)) < 0.1)},
    "a shuffled chain": lambda a, rng: {"b": rng.permutation(301)[a // 2 + (rng.random(len(a)) < 0.1)]},
    "rare far moves": lambda a, rng: {"b": np.where(rng.random(len(a)) < 0.03, rng.integers(0, 300, len(a)), a // 2)},
    "three": lambda a, rng: {"b": a // 3 + (rng.random(len(a)) < 0.1), "c": rng.integers(0, 15, len(a))},
}


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_graphs(rng, graph, shuffled):
    a = np.sort(rng.integers(0, 600, 7000))
    keys = {"a": a} | GRAPHS[graph](a, rng)
    data = table(rng, **keys).sample(frac=1, random_state=0) if shuffled else table(rng, **keys)
    fit = bh.ols(f"y ~ x + z | {' + '.join(keys)}", data, weights="w" if shuffled else None, vcov=bh.cluster("a"))
    rows = data[reference.without_singletons([data[name] for name in keys])]
    options = {"effects": [rows[name] for name in keys], "weights": rows.w if shuffled else None}
    reference.assert_agrees(fit, reference.ols(rows[["x", "z"]], rows.y, "cluster", clusters=[rows.a], **options))
    values = sum(rows[name].map(each.set_index("level").value) for name, each in fit.fixed_effects().items())
    assert_allclose(values + rows[["x", "z"]] @ fit.coef, fit.fitted[fit.used], atol=1e-9)


@pytest.mark.parametrize("moves", ["near", "far"])
def test_a_large_thin_graph_tells_an_absorbed_column_from_a_faint_one(rng, moves):
    a = np.arange(140_000) // 14
    steps = rng.integers(1, 3 if moves == "near" else 4000, len(a)) * (rng.random(len(a)) < 0.1)
    data = table(rng, a=a, b=(a // 3 + steps) % 3334)
    data["absorbed"] = rng.normal(size=10_000)[data.a] + rng.normal(size=3334)[data.b]
    data["faint"] = data.absorbed + 1e-8 * data.z
    plain = bh.ols("y ~ x + z | a + b", data)
    for name in "ab":
        assert np.abs(pd.Series(plain.resid).groupby(data[name]).sum()).max() < 1e-8
    with pytest.warns(bh.FitWarning, match="absorbed effects: 'absorbed'"):
        fit = bh.ols("y ~ x + absorbed + faint | a + b", data)
    assert_allclose(fit.t[[0, 2]], plain.t, rtol=1e-6)  # the faint column holds z to 8 digits


def test_singletons_are_dropped_until_none_is_left(rng):
    tail = np.arange(40)
    a, b = np.r_[np.arange(30) % 3, 3 + tail // 2], np.r_[np.arange(30) % 2, 1 + (tail + 1) // 2]
    fit = bh.ols("y ~ x | a + b", table(rng, a=a, b=b))
    assert_array_equal(fit.used, np.arange(70) < 30)
    assert "40 of them singletons" in fit.summary()
    assert (fit.names, fit.effects, fit.df_resid) == (["x"], {"a": 3, "b": 2}, 30 - 1 - 4)


@pytest.mark.parametrize("effects", ["a:b", "b + a:b", "a:b + a + b", "cell + a:b"])
def test_unions_of_another_effect_add_nothing(rng, effects):
    data = table(rng, a=rng.integers(0, 4, 200), b=rng.integers(0, 5, 200)).assign(cell=lambda d: d.a * 5 + d.b)
    expected = reference.ols(data[["x"]], data.y, effects=[data.cell])
    reference.assert_agrees(bh.ols(f"y ~ x | {effects}", data), expected)


def test_weights_too_far_apart_for_two_effects_are_refused(rng):
    data = table(rng, a=rng.integers(0, 20, 300), b=rng.integers(0, 5, 300)).assign(w=np.geomspace(1, 1e14, 300))
    with pytest.raises(bh.Error, match="at most 1e13 times the smallest"):
        bh.ols("y ~ x | a + b", data, weights="w")
    assert bh.ols("y ~ x | a", data, weights="w").n == 300


@pytest.mark.parametrize("seed", range(8))
def test_thin_graphs_with_rows_left_out(seed, instruction_set):
    """Two thin effects and a small one. A group's first rows may be movers, or be missing."""
    rng = np.random.default_rng(seed)
    a = np.repeat(np.arange(500), rng.integers(2, 14, 500))
    share = (0.02, 0.1, 0.3, 0.6)[seed % 4]
    b, c = (a // size + (rng.random(len(a)) < share) * rng.integers(1, 3, len(a)) for size in (3, 7))
    data = table(rng, a=a, b=b, c=c, year=rng.integers(0, 6, len(a)))
    data.loc[rng.random(len(a)) < 0.08, "x"] = np.nan
    fit = bh.ols("y ~ x + z | a + b + c + year", data, weights="w" if seed < 4 else None, vcov="hc1")
    names, rows = ["a", "b", "c", "year"], data.dropna()
    rows = rows[reference.without_singletons([rows[name] for name in names])]
    options = {"effects": [rows[name] for name in names], "weights": rows.w if seed < 4 else None}
    reference.assert_fits(fit, rows.y, rows[["x", "z"]], vcov="hc1", **options)


@pytest.mark.parametrize("width", [1, 2, 3, 6, 7, 10, 11, 23, 63, 68, 75])
def test_each_width_of_a_row_beside_shuffled_effects(rng, instruction_set, width):
    X = rng.normal(size=(1500, width))
    data = table(rng, a=rng.integers(0, 150, 1500), b=rng.integers(0, 90, 1500), c=rng.integers(0, 5, 1500))
    data = data.join(pd.DataFrame(X).add_prefix("v")).assign(y=lambda d: d.y.mask(d.w > 5))
    right = " + ".join(f"v{j}" for j in range(width))
    fit = bh.ols(f"y ~ {right} | a + b + c", data, vcov=bh.cluster("b"), singletons="keep")
    rows = data.dropna()
    options = {"vcov": "cluster", "clusters": [rows.b], "effects": [rows.a, rows.b, rows.c]}
    reference.assert_fits(fit, rows.y, rows.filter(like="v"), **options)


def test_components_are_counted_alike_on_any_threads(rng, set_threads):
    """Each of 40 islands is a chain, so a single link that was missed would make one more."""
    link = np.arange(4000)
    a, b = np.repeat(link, 2), np.c_[link + link // 100, link + link // 100 + 1].ravel()
    data = table(rng, a=np.repeat(a, 25), b=np.repeat(b, 25))
    for rows in (data, data.sample(frac=1, random_state=0)):
        for threads in (1, 7):
            set_threads(threads)
            assert bh.ols("y ~ x | a + b", rows).df_resid == len(data) - 1 - (4000 + 4040 - 40)
