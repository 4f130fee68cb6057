"""Descriptive statistics on 5M rows by 20 columns, balancing on 1M, reading CSV, and the command line's start."""

import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import betahat as bh
import by_hand

ROWS = 5_000_000
NAMES = [f"x{j}" for j in range(20)]
PAIRS = np.triu_indices(len(NAMES), 1)
# The libraries define percentiles differently, and neighbouring values in a tail lie about 1e-5 apart.
RANK_TOLERANCE = 1e-4


@pytest.fixture(scope="module", params=["complete", "missing"])
def frames(request):
    rng = np.random.default_rng(0)
    common = rng.normal(10, 1, ROWS)
    columns = {name: common + rng.normal(size=ROWS) for name in NAMES}
    for values in columns.values() if request.param == "missing" else ():
        values[rng.integers(0, ROWS, ROWS // 100)] = np.nan
    frame = pd.DataFrame(columns)
    return frame, pl.from_pandas(frame)


@pytest.fixture(params=["pandas", "polars"])
def given(request, frames):
    return frames[request.param == "polars"]


def test_describe(race, frames, given):
    shared = ["n", "mean", "sd", "min", "p25", "median", "p75", "max"]
    peers = {
        "pandas": lambda: frames[0].describe().to_numpy().T,
        "polars": lambda: np.delete(frames[1].describe()[NAMES].to_numpy(), 1, axis=0).T,
    }
    race(lambda: bh.describe(given).tidy()[shared].to_numpy(), peers, rtol=RANK_TOLERANCE)


def test_winsorize(race, frames, given):
    def scattered(frame):
        return np.array(
            [
                frame[name].to_numpy()[::1000] if isinstance(frame, pd.DataFrame) else frame[name][::1000]
                for name in NAMES
            ]
        )

    clipped = [pl.col(name).clip(pl.col(name).quantile(0.01), pl.col(name).quantile(0.99)) for name in NAMES]
    peers = {
        "pandas": lambda: scattered(frames[0].apply(lambda column: column.clip(*column.quantile([0.01, 0.99])))),
        "polars": lambda: scattered(frames[1].with_columns(clipped)),
    }
    race(lambda: scattered(bh.winsorize(given, NAMES)), peers, rtol=RANK_TOLERANCE)


def test_correlate(race, frames, given):
    peers = {
        "pandas": lambda: frames[0].dropna().corr().to_numpy()[PAIRS],
        "polars": lambda: frames[1].drop_nulls().corr().to_numpy()[PAIRS],
    }
    race(lambda: bh.correlate(given).tidy()["r"].to_numpy(), peers)


def test_correlate_pairwise(race, frames):
    pairs = [pl.corr(x, y).alias(f"{x} {y}") for x, y in combinations(NAMES, 2)]
    peers = {"pandas": lambda: frames[0].corr().to_numpy()[PAIRS], "polars": lambda: frames[1].select(pairs).row(0)}
    race(lambda: bh.correlate(frames[0], pairwise=True).tidy()["r"].to_numpy(), peers)


def test_correlate_spearman(race, frames):
    peers = {"polars": lambda: frames[1].drop_nulls().select(pl.all().rank()).corr().to_numpy()[PAIRS]}
    race(lambda: bh.correlate(frames[0], method="spearman").tidy()["r"].to_numpy(), peers)


@pytest.fixture(scope="module")
def two_groups():
    """A million simulated rows, of which about a third are treated, more often where the first columns are high."""
    rng = np.random.default_rng(1)
    columns = {name: rng.normal(10, 2, 1_000_000) for name in NAMES}
    leaning = sum(columns[name] - 10 for name in NAMES[:5]) / 8
    return pd.DataFrame(columns | {"treat": (leaning + rng.logistic(size=len(leaning)) > 0.8).astype(np.int64)})


def test_entropy_balance(race, two_groups):
    def newton():
        return by_hand.entropy_weights(two_groups[NAMES].to_numpy(), two_groups["treat"].to_numpy() == 1)

    race(lambda: bh.entropy_balance("treat ~ " + " + ".join(NAMES), two_groups), {"numpy": newton})


def test_balance(race, two_groups):
    def welch():
        groups = two_groups.groupby("treat")
        mean, sd, n = groups.mean(), groups.std(), groups.count()
        figures = [each.loc[group].to_numpy() for group in (1, 0) for each in (mean, sd, n)]
        return stats.ttest_ind_from_stats(*figures, equal_var=False).statistic

    race(lambda: bh.balance(two_groups, NAMES, "treat").tidy()["t"].to_numpy(), {"pandas and scipy": welch})


def test_read_csv(race, tmp_path):
    path = tmp_path / "audit.csv"
    pl.from_pandas(bh.datasets.audit_fees(1_000_000).round(6)).write_csv(path)
    peers = {"pandas": lambda: pd.read_csv(path)["roa"].sum()}
    race(lambda: bh.read(path)["roa"].sum(), peers)


def test_help_beside_importing_numpy(race):
    def python(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True).returncode

    race(python("-m", "betahat", "--help"), {"import numpy": python("-c", "import numpy")})
