"""Threads, child processes, Ctrl-C, and inputs that change."""

import multiprocessing
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import betahat as bh
from betahat.threads import in_slices


@pytest.fixture(scope="module")
def large():
    """Large enough for every sweep to be cut into parts."""
    rng, n = np.random.default_rng(0), 80_000
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["y", "x", "z"])
    data["firm"], data["year"] = np.divmod(np.arange(n), 10)
    data.loc[::50, "y"] = np.nan
    return data.assign(near=data.x + 1e-7 * data.z, w=rng.lognormal(size=n), office=rng.integers(0, 3000, n))


CALLS = {
    "arrays": lambda d: bh.ols_xy(d[["x", "z", "w"]].to_numpy(), d.y.to_numpy(), vcov="hc3"),
    "wide": lambda d: bh.ols_xy(np.random.default_rng(0).normal(size=(2000, 270)), d.y[:2000], vcov="hc1"),
    "QR": lambda d: bh.ols("y ~ x + near + C(year)", d, weights="w", vcov=bh.cluster("firm", "office")),
    "Newey-West": lambda d: bh.ols("y ~ x + L(z)", d, entity="firm", time="year", vcov=bh.newey_west(3)),
    "Driscoll-Kraay": lambda d: bh.ols("y ~ x | office", d, time="year", vcov=bh.driscoll_kraay()),
    "effects": lambda d: bh.ols("y ~ x + z | firm + year + office", d, weights="w", vcov=bh.cluster("office")),
    "random effects": lambda d: bh.panel("y ~ x + z", d, "firm", model="re", vcov="robust"),
}


def bits(fit):
    return np.concatenate([fit.coef, fit.se, [fit.rss, fit.tss], fit.resid]).tobytes()


@pytest.mark.parametrize("call", CALLS)
def test_any_thread_count_gives_the_same_bits(large, call, set_threads, instruction_set):
    results = set()
    for count in (1, 2, 5):
        set_threads(count)
        results.add(bits(CALLS[call](large)))
    assert len(results) == 1


BATCHES = {
    "groups": lambda d: bh.ols_by("y ~ x + z", d, "office", vcov="hc1", weights="w"),
    "groups with effects": lambda d: bh.ols_by("y ~ x + near | office", d, "year", vcov=bh.cluster("firm", "office")),
    "windows": lambda d: bh.ols_rolling("y ~ x + near", d[:20_000], 30, min_obs=20),
    "robust windows": lambda d: bh.ols_rolling("y ~ x", d[::-1], 6, min_obs=4, entity="firm", time="year", vcov="hc1"),
    "outcomes": lambda d: bh.ols_batch(d.x[:400].to_numpy(), d.y.to_numpy().reshape(400, -1), vcov="hc1"),
    "stack": lambda d: bh.ols_batch(d[["x", "z"]].to_numpy().reshape(-1, 40, 2), d.y.to_numpy().reshape(-1, 40)),
}


@pytest.mark.filterwarnings("ignore::betahat.FitWarning")
@pytest.mark.parametrize("call", BATCHES)
def test_any_thread_count_gives_a_batch_the_same_bits(large, call, set_threads):
    results = set()
    for count in (1, 3):
        set_threads(count)
        fits = BATCHES[call](large)
        results.add(b"".join(each.tobytes() for each in (fits.coef, fits.se, fits.r2, fits.resid)))
    assert len(results) == 1 and (fits.status == "ok").any()


def test_several_python_threads_fit_at_once(large, set_threads):
    set_threads(3)
    alone = [bits(call(large)) for call in CALLS.values()]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda call: bits(call(large)), [*CALLS.values()] * 2)) == alone * 2


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this platform cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fitting_works_in_a_forked_child(large, set_threads):
    set_threads(3)
    before = bits(CALLS["effects"](large))

    def child():
        assert bits(CALLS["effects"](large)) == before

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_a_spawned_worker_sends_back_the_same_fit(large):
    formula, vcov = "y ~ x + z | firm + year", bh.cluster("office")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        sent = pool.submit(bh.ols, formula, large, vcov=vcov).result()
    here = bh.ols(formula, large, vcov=vcov)
    assert_array_equal([sent.coef, sent.se], [here.coef, here.se])


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_a_fit_that_would_take_hours(large, set_threads, threads):
    set_threads(threads)
    before = bits(CALLS["arrays"](large))
    X, y = np.broadcast_to(1.0, (2**31 - 1, 500)), np.broadcast_to(1.0, 2**31 - 1)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts without it.
    press = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            press.start()
            bh.ols_xy(X, y)
    finally:
        press.cancel()
        signal.signal(signal.SIGINT, handler)
    assert bits(CALLS["arrays"](large)) == before


def test_inputs_are_never_written_to(large):
    columns = {name: large[name].to_numpy(copy=True) for name in large}
    assert bits(CALLS["QR"](columns)) and bits(CALLS["effects"](columns)) and bits(CALLS["random effects"](columns))
    pd.testing.assert_frame_equal(pd.DataFrame(columns), large, check_exact=True)


def swap(values):
    values[[3, 4]] = values[[4, 3]]


CHANGES = {
    "one value": lambda values: values.put(3, values[4]),
    "a swap": swap,
    "reversed": lambda values: np.copyto(values, values[::-1].copy()),
    "doubled": lambda values: np.multiply(values, 2, out=values),
    "missing": lambda values: values.put(3, np.nan),
    "filled in": lambda values: values.put(0, 1),
}
QUESTIONS = [
    *(lambda fit, name=name: getattr(fit, name) for name in ("resid", "fitted", "used", "r2", "n", "vcov")),
    lambda fit: fit.with_vcov("hc1").se,
]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("formula", ["y ~ x", "log(y) ~ log(x) + C(g)", "y ~ x:z | g", "arrays", "weighted"])
def test_a_changed_input_gives_the_fits_own_results_or_an_error(change, formula):
    def fit_on(data):
        if "~" in formula:
            return bh.ols(formula, data)
        return bh.ols_xy(data["x"][:, None], data["y"], weights=data["z"] if formula == "weighted" else None)

    original = dict(zip("yxz", np.random.default_rng(0).lognormal(size=(3, 40)))) | {"g": np.arange(40.0) % 3}
    original["x"][0] = np.nan
    for name in original:
        data = {each: values.copy() for each, values in original.items()}
        fit, untouched = fit_on(data), fit_on(original)
        CHANGES[change](data[name])
        for ask in QUESTIONS:
            try:
                assert_array_equal(ask(fit), ask(untouched), err_msg=name)
            except bh.Error as error:
                assert "changed" in str(error)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_sorting_or_replacing_a_frames_columns_leaves_the_fit_alone(large):
    data = large[:500].copy()
    fit, expected = bh.ols("y ~ x + C(year)", data), bh.ols("y ~ x + C(year)", large[:500], vcov=bh.cluster("firm"))
    data.sort_values("z", inplace=True)
    data["x"] = 0
    assert_allclose(fit.resid, expected.resid)
    assert_allclose(fit.with_vcov(bh.cluster("firm")).se, expected.se)


@pytest.mark.parametrize("order", "CF")
def test_many_outcomes_have_the_same_bits_on_any_thread_count(rng, set_threads, order):
    X, Y = rng.normal(size=(300, 3)), np.asarray(rng.normal(size=(300, 1001)), order=order)
    answers = []
    for count in (1, 3, 64):
        set_threads(count)
        fits = bh.ols_batch(X, Y, vcov="hc1")
        answers.append((fits.coef.tobytes(), fits.se.tobytes()))
    assert answers[0] == answers[1] == answers[2]


@pytest.mark.parametrize("threads", [1, 5])
def test_slices_come_back_in_order_or_with_their_error(set_threads, threads):
    set_threads(threads)
    rows = np.arange(1_234_567)
    np.testing.assert_array_equal(np.concatenate(in_slices(rows.__getitem__, len(rows))), rows)
    with pytest.raises(ZeroDivisionError):
        in_slices(lambda part: 1 // (len(rows) - part.stop), len(rows))
