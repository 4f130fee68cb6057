"""Keys that come in runs of any length, against the fit written out in NumPy. Long and short runs are summed apart."""

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from helpers import reference

ROWS = 3001


def in_runs(rng, longest):
    return np.repeat(np.arange(ROWS), rng.integers(1, longest + 1, ROWS))[:ROWS]


def simulated(rng, longest, width):
    firm = in_runs(rng, longest)
    data = pd.DataFrame(rng.normal(size=(ROWS, width)), columns=[f"x{j}" for j in range(width)])
    # The industry holds for most of a firm's rows, and has too many levels for a cluster's dense row.
    industry = np.where(rng.random(ROWS) < 0.02, rng.integers(0, 45, ROWS), firm % 45)
    data = data.assign(firm=firm, industry=industry, year=rng.integers(0, 9, ROWS), w=rng.uniform(0.5, 2, ROWS))
    data["y"] = data.x0 + firm % 7 + rng.normal(size=ROWS)
    return data, " + ".join(data.columns[:width])


@pytest.mark.parametrize("longest", [2, 15, 40, 90])
@pytest.mark.parametrize("width", [1, 9, 18])
def test_dummies_clustered_on_runs(rng, instruction_set, longest, width):
    data, right = simulated(rng, longest, width)
    data.loc[rng.random(ROWS) < 0.05, "x0"] = np.nan
    fit = bh.ols(f"y ~ C(industry) + C(year) + {right}", data, vcov=bh.cluster("firm"), weights="w")
    used = data.dropna()
    dummies = [pd.get_dummies(used[name], drop_first=True, dtype=float) for name in ("industry", "year")]
    options = {"vcov": "cluster", "clusters": [used.firm], "weights": used.w}
    reference.assert_fits(fit, used.y, *dummies, used.iloc[:, :width], **options)


@pytest.mark.parametrize("longest", [6, 40, 200])
@pytest.mark.parametrize("share", [1, 0.95, 0.4])
def test_effects_in_runs_on_a_subset(rng, instruction_set, longest, share):
    data, right = simulated(rng, longest, 10)
    data["office"] = rng.integers(0, 12, ROWS)
    kept = rng.random(ROWS) < share
    fit = bh.ols(f"y ~ {right} | firm + year + office", data, subset=kept, vcov="hc1")
    used = data[kept]
    used = used[reference.without_singletons([used.firm, used.year, used.office])]
    reference.assert_fits(fit, used.y, used.iloc[:, :10], vcov="hc1", effects=[used.firm, used.year, used.office])


def test_each_row_left_out_is_counted_under_its_first_reason(rng):
    rows = 150_000
    data = pd.DataFrame({name: rng.uniform(1, 2, rows) for name in ("y", "x", "w")})
    data["g"] = rng.integers(0, 5, rows).astype(float)
    lacks = {name: rng.random(rows) < 0.1 for name in ("y", "x", "g", "w")}
    for name, marks in lacks.items():
        data.loc[marks, name] = 0 if name == "w" else np.nan
    fit = bh.ols("y ~ x + C(g)", data.astype({"x": np.float32}), weights="w")
    earlier = np.logical_or.accumulate([np.zeros(rows, bool), *lacks.values()])
    expected = [(marks & ~before).sum() for marks, before in zip(lacks.values(), earlier)]
    assert fit.left_out == dict(zip(["y", "x", "C(g)", "weights"], expected))


@pytest.mark.parametrize(
    ("subset", "rows"), [("z != 0.5", [0, 2, 3, 4]), ("z > -1", [0, 1, 3, 4]), ("z not in (0.5, 2)", [0, 2, 4])]
)
def test_no_condition_holds_on_a_missing_value(subset, rows):
    data = {"y": np.arange(6.0) ** 2, "z": np.array([0, 0.5, -3, 2, 1, np.nan])}
    assert np.flatnonzero(bh.ols("y ~ 1", data, subset=subset).used).tolist() == rows


@pytest.mark.parametrize("place", [4095, 4096, 4097, 4096 + 65536])
def test_a_key_that_falls_once_is_not_taken_for_sorted(rng, place):
    rows = np.arange(80_000)
    group = np.where(rows < place, rows * 3 // place, (rows - place) * 3 // (len(rows) - place))
    fits = bh.ols_by("y ~ 1", {"y": rng.normal(size=len(rows)), "g": group}, "g")
    assert fits.n.tolist() == np.bincount(group).tolist()
