"""Slopes, subsets, event studies, instruments and few clusters, beside fereg or NumPy."""

import fereg
import numpy as np
import pandas as pd
import pytest

import betahat as bh
import by_hand
from simulate import add_ones, numbers, regressors

NAMES = ["x0", "x1", "x2", "x3", "x4"]
RIGHT = " + ".join(NAMES)


def panel(rows, layout="sorted"):
    rng = np.random.default_rng(2)
    firm, year = np.divmod(np.sort(rng.choice(rows * 5 // 4, rows, replace=False)), 20)
    X, y = regressors(rows, 7, "F")
    data = pd.DataFrame(X, columns=[*NAMES, "z0", "z1"]).assign(firm=firm, year=2000 + year, industry=firm % 48)
    data["x0"] += data.z0 + data.z1
    data["y"] = y + rng.normal(size=firm[-1] + 1)[firm]
    data["start"] = (2004 + 2 * (data.firm % 9)).where(data.firm % 9 < 6)
    if layout == "text ids":
        data["firm"] = "firm " + data.firm.astype(str)
    return data.sample(frac=1, random_state=0, ignore_index=True) if layout == "shuffled" else data


def feols(formula, data, vcov, names=NAMES):
    fit = fereg.feols(formula, data, vcov=vcov)
    return fit.coef()[names].to_numpy(), fit.se()[names].to_numpy()


each_input = pytest.mark.parametrize(
    ("rows", "layout"), [(20_000, "sorted"), *((2_000_000, each) for each in ("sorted", "shuffled", "text ids"))]
)


@each_input
def test_slopes(race, rows, layout):
    data, formula = panel(rows, layout), f"y ~ {RIGHT} | firm[year] + year"
    peers = {"fereg": lambda: feols(formula, data, {"CRV1": "firm"})}
    race(lambda: numbers(bh.ols(formula, data, vcov=bh.cluster("firm"))), peers, rtol=1e-3)


@each_input
def test_event_study(race, rows, layout):
    data = panel(rows // 2, layout)
    peers = {"fereg": lambda: by_hand.event_study(data)}
    race(lambda: bh.event_study("y ~ 1", data, "firm", "year", "start").att.coef, peers, rtol=1e-4)


@pytest.mark.parametrize("subset", ["year >= 2005", "x1 > 0 and industry not in (3, 4)"])
def test_subset(race, subset):
    data, formula = panel(2_000_000), f"y ~ {RIGHT} | firm + year"
    race(lambda: bh.ols(formula, data, subset=subset), {}, beside={"all the rows": lambda: bh.ols(formula, data)})


@pytest.mark.parametrize("vcov", ["iid", "hc1", bh.cluster("firm")], ids=["iid", "hc1", "cluster"])
def test_many_dummies_beside_an_effect(race, added_memory, vcov):
    data = panel(1_000_000).assign(cell=np.random.default_rng(3).integers(0, 2000, 1_000_000))

    def fit(effects):
        return lambda: bh.ols(f"y ~ x1 + C(cell) {effects}", data, vcov=vcov)

    race(fit("| firm"), {}, beside={"without the effect": fit("")})
    added_memory(fit("| firm"), 600e6)


@each_input
def test_instruments(race, rows, layout):
    data, formula = panel(rows, layout), "y ~ x1 + x2 + x3 + x4 | firm + year | x0 ~ z0 + z1"
    peers = {"fereg": lambda: feols(formula, data, {"CRV1": "firm"}, NAMES[1:])}
    race(lambda: numbers(bh.iv(formula, data, vcov=bh.cluster("firm")), NAMES[1:]), peers, rtol=1e-3)


@pytest.mark.parametrize("check", [bh.overidentification, bh.endogeneity, bh.anderson_rubin])
def test_instruments_diagnostics(race, check):
    data = panel(2_000_000)

    def fit():
        return bh.iv("y ~ x1 + x2 + x3 + x4 | x0 ~ z0 + z1", data, vcov="hc1")

    fitted = fit()
    race(lambda: check(fitted), {}, beside={"the fit": fit})


@pytest.mark.parametrize("call", ["ols", "iv"])
def test_instruments_memory(added_memory, call):
    data = panel(4_000_000)
    formula = {"ols": f"y ~ {RIGHT} + z0 + z1 | firm", "iv": "y ~ x1 + x2 + x3 + x4 | firm | x0 ~ z0 + z1"}[call]
    getattr(bh, call)(formula, data.head(1000))  # loads the libraries
    added_memory(lambda: getattr(bh, call)(formula, data, vcov="hc1"), 150e6)


@each_input
@pytest.mark.parametrize(("effects", "key"), [("", "firm"), ("| firm + year", "industry")])
def test_jackknife(race, rows, layout, effects, key):
    data, formula = panel(rows, layout), f"y ~ {RIGHT} {effects}"

    def relative(se):  # the small-sample factors differ
        return se / se[0]

    peers = {"fereg": lambda: relative(feols(formula, data, {"CRV3": key})[1])}
    race(lambda: relative(numbers(bh.ols(formula, data, vcov=bh.jackknife(key)), NAMES)[1]), peers, rtol=1e-4)


@pytest.mark.parametrize(("rows", "clusters"), [(20_000, 30), (2_000_000, 30), (200_000, 5000)])
def test_wild_bootstrap(race, added_memory, rows, clusters):
    (X, y), key = regressors(rows, 8), np.sort(np.random.default_rng(4).integers(0, clusters, rows))
    y -= X[:, 0]
    full, starts = add_ones(X), np.unique(key, return_index=True)[1]

    def ours():
        return 1 + bh.wild_bootstrap(bh.ols_xy(X, y, vcov=bh.cluster(key)), "x1 = 0").p

    race(ours, {"numpy": lambda: 1 + by_hand.wild_bootstrap(full, y, starts)}, rtol=0.02)  # the draws differ
    added_memory(ours, 100e6)
