"""Wherever Ctrl-C lands in an accumulator's update or merge, it holds whole chunks and can go on."""

import inspect
import itertools
import pickle
import queue
import sys
import threading
from functools import partial

import numpy as np
import pytest

import betahat as bh
from helpers import reference


def interrupted(call, moment):
    """Raise KeyboardInterrupt at the given one of the call's moments. Returns False if the call had fewer.

    Python handles a signal on entering a function and on coming back from native code, so those are the moments.
    """
    moments = itertools.count()

    def watch(frame, event, argument):
        is_ours = frame.f_globals.get("__name__", "").startswith("betahat")
        # An exception cannot leave a generator that is being closed.
        is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR
        if is_ours and not is_generator and event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def on_another_thread(call):
    """It would wait for ever for a lock that this thread had kept."""
    results = queue.SimpleQueue()
    threading.Thread(target=lambda: results.put(call()), daemon=True).start()
    return results.get(timeout=60)


@pytest.mark.parametrize("vcov", ["iid", "hc1", "cluster"])
@pytest.mark.parametrize("step", ["update", "merge"])
def test_an_interrupted_step_adds_all_of_its_rows_or_none(rng, vcov, step):
    X, y, ids = rng.normal(size=(70, 2)), rng.normal(size=70), np.arange(70) // 6

    def add(total, rows):
        return total.update(X[rows], y[rows], cluster=ids[rows] if vcov == "cluster" else None)

    def assert_holds(total, n):
        fit = total.fit()
        expected = reference.ols(np.c_[np.ones(n), X[:n]], y[:n], vcov, clusters=[ids[:n]] * (vcov == "cluster"))
        assert (fit.n, fit.n_dropped) == (n, 0)
        np.testing.assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-9)

    first, second = slice(40), slice(40, None)
    other = add(bh.Accumulator(vcov), second)
    take_step = {"update": lambda total: add(total, second), "merge": lambda total: total.merge(other)}[step]
    for moment in itertools.count():
        total = add(bh.Accumulator(vcov), first)
        if not interrupted(partial(take_step, total), moment):
            break
        n = on_another_thread(total.fit).n
        assert n in (40, 70)
        assert_holds(total, n)
        assert_holds(pickle.loads(pickle.dumps(total)), n)
        assert_holds(take_step(total) if n == 40 else total, 70)
    assert moment > 0
