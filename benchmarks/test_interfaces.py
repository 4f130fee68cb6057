"""A study's fits through each way in, on an untidy simulated panel. Peers read the same input with pandas."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import fereg
import numpy as np
import pandas as pd
import polars as pl
import pytest

import betahat as bh
import by_hand
from simulate import add_ones

CONTROLS = ["size", "lev", "loss", "roa"]
RIGHT = " + ".join(CONTROLS)
WINDOW = 8


@cache
def untidy_panel(rows):
    """Sorted by year and not by firm, with text ids, gaps, missing values and mixed types."""
    rng = np.random.default_rng(8)
    firms = rows // 14
    year, firm = np.divmod(np.sort(rng.choice(27 * firms, rows, replace=False)), firms)
    size, lev, roa, distance, noise = rng.normal(size=(5, rows))
    loss, audit = (roa < -1).astype(np.int8), distance + noise + rng.normal(size=rows)
    y = 0.3 * audit + 0.5 * size + 0.2 * loss + rng.normal(size=firms)[firm] + noise
    roa[rng.random(rows) < 0.03] = np.nan
    numbers = {"y": y, "audit": audit, "size": size, "lev": lev.astype(np.float32), "loss": loss, "roa": roa}
    keys = {"firm": pd.Series(firm).map("{:06}".format), "year": (1995 + year).astype(np.int16), "sector": firm % 63}
    treatment = {"start": np.where(firm % 5 < 3, 2003 + 4 * (firm % 5), np.nan), "treated": (audit + size > 2) * 1}
    return pd.DataFrame(numbers | keys | treatment | {"distance": distance})


class Job(NamedTuple):
    columns: list[str]  # which the peer reads
    ours: Callable
    peer: Callable
    rtol: float = 1e-4


def regression(formula, subset=None, vcov=bh.cluster, call=bh.ols):
    def peer(frame):
        kind = "CRV1" if vcov is bh.cluster else "CRV3"
        return fereg.feols(formula, frame.query(subset) if subset else frame, vcov={kind: "firm"}).coef()["size"]

    columns = [name for name in untidy_panel(1400) if name in f"{formula} firm"]
    return Job(columns, lambda data: call(formula, data, subset=subset, vcov=vcov("firm"))["size"].coef, peer)


def bootstrap(data):
    return 1 + bh.wild_bootstrap(bh.ols(f"distance ~ {RIGHT}", data, vcov=bh.cluster("sector")), "size = 0").p


def bootstrap_by_hand(frame):
    rows = frame.dropna().sort_values("sector", kind="stable")
    X, starts = add_ones(rows[CONTROLS].to_numpy(float)), np.unique(rows.sector, return_index=True)[1]
    return 1 + by_hand.wild_bootstrap(X, rows.distance.to_numpy(), starts)


def abnormal(data):
    return bh.ols_by("y ~ audit + size", data, "sector", subset="year < 2015").predict(data)[::97]


def abnormal_by_hand(frame):
    X, key = add_ones(frame[["audit", "size", "y"]].to_numpy()), frame.sector.to_numpy()
    before = frame.year.to_numpy() < 2015
    gram, columns, groups = np.empty((63, 4, 4)), X[before].T.copy(), key[before]
    for i, j in zip(*np.triu_indices(4)):
        gram[:, i, j] = gram[:, j, i] = np.bincount(groups, columns[i] * columns[j])
    coef = np.linalg.solve(gram[:, :3, :3], gram[:, :3, 3:])[..., 0]
    return np.einsum("ij,ij->i", X[:, :3], coef[key])[::97]


def windows(data):
    return np.nanmean(bh.ols_rolling("y ~ size", data, WINDOW, entity="firm", vcov="hc1").se[:, 1])


def windows_by_hand(frame):
    firm = pd.factorize(frame.firm)[0]
    order = np.argsort(firm, kind="stable")
    is_whole = firm[order[WINDOW - 1 :]] == firm[order[: 1 - WINDOW]]
    slid = [np.lib.stride_tricks.sliding_window_view(frame[name].to_numpy()[order], WINDOW) for name in ("size", "y")]
    x, y = (each - each.mean(1, keepdims=True) for each in (each[is_whole] for each in slid))
    squares = np.einsum("ij,ij->i", x, x)
    scores = x * (y - x * (np.einsum("ij,ij->i", x, y) / squares)[:, None])
    return np.mean(np.sqrt(np.einsum("ij,ij->i", scores, scores) * WINDOW / (WINDOW - 2)) / squares)


def models(data):
    fits = bh.ols_many(["y ~ audit | year", "y ~ audit + size + lev | year"], data, vcov=bh.cluster("firm"))
    return fits[1]["size"].coef * ("size" in bh.table(fits).latex())


def models_by_hand(frame):
    fits = [fereg.feols(f"y ~ audit{more} | year", frame, vcov={"CRV1": "firm"}) for more in ("", " + size + lev")]
    return pd.concat([each.tidy() for each in fits]).iloc[-2, 0]


BALANCED = ["size", "lev", "loss", "distance"]
FORMULAS = {
    "subset": (f"y ~ audit + {RIGHT} | firm + year", "size > -0.5"),
    "instruments": (f"y ~ {RIGHT} | sector + year | audit ~ distance", None),
    "slopes": (f"y ~ audit + {RIGHT} | firm[year] + year", None),
}
JOBS = {
    "subset": regression(*FORMULAS["subset"]),
    "slopes": regression(*FORMULAS["slopes"]),
    "instruments": regression(*FORMULAS["instruments"], call=bh.iv),
    "jackknife": regression(f"y ~ audit + {RIGHT}", vcov=bh.jackknife),
    "event study": Job(
        ["y", "firm", "year", "start"],
        lambda data: bh.event_study("y ~ 1", data, "firm", "year", "start").att.coef,
        by_hand.event_study,
    ),
    "bootstrap": Job(["distance", "sector", *CONTROLS], bootstrap, bootstrap_by_hand, 0.02),  # the draws differ
    "abnormal values": Job(["y", "audit", "size", "sector", "year"], abnormal, abnormal_by_hand),
    "robust windows": Job(["y", "size", "firm"], windows, windows_by_hand),
    "entropy balancing": Job(
        ["treated", *BALANCED],
        lambda data: np.asarray(bh.entropy_balance("treated ~ " + " + ".join(BALANCED), data))[::97],
        lambda frame: by_hand.entropy_weights(frame[BALANCED].to_numpy(float), frame.treated.to_numpy() == 1)[::97],
    ),
    "a table of models": Job(["y", "audit", "size", "lev", "year", "firm"], models, models_by_hand),
}
each_size = pytest.mark.parametrize("rows", [20_000, 2_000_000])


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """inputs(rows, given) has the data, and the peer's way from it to a frame of some columns."""

    @cache
    def make(rows, given):
        table, path = untidy_panel(rows), tmp_path_factory.mktemp("panel") / f"panel.{given}"
        if given == "arrays":
            arrays = {name: table[name].to_numpy() for name in table}
            return arrays, lambda columns: pd.DataFrame({name: arrays[name] for name in columns}, copy=False)
        if given == "polars":
            frame = pl.from_pandas(table)
            return frame, lambda columns: frame.select(columns).to_pandas()
        if given == "parquet":
            table.to_parquet(path)
            return path, lambda columns: pd.read_parquet(path, columns=columns)
        if given == "dta":
            table.to_stata(path, write_index=False, version=118)
            return path, lambda columns: pd.read_stata(path, columns=columns)
        return table, lambda columns: table[columns]

    return make


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("given", ["arrays", "pandas", "polars", "parquet", "dta"])
@each_size
def test_through(race, inputs, rows, given, job):
    (data, to_pandas), (columns, ours, peer, rtol) = inputs(rows, given), JOBS[job]
    race(lambda: ours(data), {"peer": lambda: peer(to_pandas(columns))}, rtol=rtol)


@pytest.mark.parametrize("job", FORMULAS)
@each_size
def test_command_line(race, inputs, rows, job):
    """Both start Python, read the file, fit and print."""
    (formula, subset), path = FORMULAS[job], inputs(rows, "parquet")[0]
    ours = ["-m", "betahat", "fit", path, formula, "--cluster", "firm", *(["--subset", subset] if subset else [])]
    frame = f"pandas.read_parquet({str(path)!r})" + f".query({subset!r})" * bool(subset)
    peer = ["-c", f"import fereg, pandas; print(fereg.feols({formula!r}, {frame}, vcov={{'CRV1': 'firm'}}).tidy())"]

    def started(arguments):
        return lambda: b"size" in subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout

    race(started(ours), {"fereg": started(peer)})
