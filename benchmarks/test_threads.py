"""The share of each headline job that runs on one thread, which limits what more cores can gain."""

import time

import numpy as np
import pytest

import betahat as bh
from betahat import _core
from simulate import frame, regressors

ROWS = 2_000_000
FEES = "log(fees) ~ log(assets) + big4 + loss + roa + leverage + invrec"


def arrays(vcov):
    X, y = regressors(2 * ROWS, 19)
    return lambda: bh.ols_xy(X, y, vcov=vcov)


def fees(rest):
    data = bh.datasets.audit_fees(ROWS)
    return lambda: bh.ols(FEES + rest, data, vcov=bh.cluster("firm"))


def groups():
    data, _, formula = frame(ROWS, 4, key=np.random.default_rng(1).integers(0, 30_000, ROWS))
    return lambda: bh.ols_by(formula, data, "key")


def windows():
    data, _, formula = frame(ROWS, 3, key=np.arange(ROWS) // 240)
    return lambda: bh.ols_rolling(formula, data, 60, entity="key")


JOBS = {
    "classical arrays": lambda: arrays("iid"),
    "robust arrays": lambda: arrays("hc1"),
    "dummies and clusters": lambda: fees(" + segments + foreign + C(industry) + C(year)"),
    "two effects": lambda: fees(" | firm + year"),
    "groups": groups,
    "windows": windows,
}


@pytest.mark.parametrize("job", JOBS)
def test_share_on_one_thread(job, remark):
    """The time outside every shared loop, over the whole job's time on one thread."""
    call = JOBS[job]()

    def seconds():
        start, shared = time.perf_counter(), _core.shared_seconds()
        call()
        whole = time.perf_counter() - start
        return whole, whole - (_core.shared_seconds() - shared)

    alone = min(seconds()[1] for _ in range(9))
    bh.set_threads(1)
    whole = min(seconds()[0] for _ in range(5))
    bh.set_threads(None)
    remark(f"{alone / whole:.1%} on one thread: {1e3 * alone:.1f} of {1e3 * whole:.0f} ms")
    assert 0 < alone < whole


@pytest.mark.parametrize("threads", [2, 64])
@pytest.mark.parametrize("job", ["dummies and clusters", "two effects", "groups"])
def test_memory_by_thread_count(job, threads, added_memory):
    call = JOBS[job]()
    bh.set_threads(threads)
    added_memory(call, 250e6)
    bh.set_threads(None)
