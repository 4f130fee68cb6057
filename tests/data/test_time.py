"""Lags and differences, and the step that dates take."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh


def evaluated(text, data, **keys):
    """An expression's value in each row, read back from its fit on a constant."""
    fit = bh.ols(f"{text} ~ 1", data, **keys)
    return fit.resid + fit.coef[0]


def lagged(data, values, steps=1):
    by_period = pd.Series(np.asarray(values), [data.firm, data.step]).loc[data.step.notna().to_numpy()]
    return by_period.reindex(zip(data.firm, data.step - steps)).to_numpy()


@pytest.fixture
def data(rng):
    firm, step = np.nonzero(rng.random((6, 30)) < 0.8)
    x = np.where(rng.random(len(firm)) < 0.1, np.nan, rng.uniform(1, 2, len(firm)))
    return pd.DataFrame({"firm": firm, "step": step, "x": x}).sample(frac=1, random_state=0, ignore_index=True)


@pytest.mark.parametrize("ordered", [False, True])
def test_lags_and_differences_nest_and_stop_at_gaps(data, ordered):
    data.loc[::17, "step"] = np.nan
    data = data.sort_values(["firm", "step"]) if ordered else data
    x, change = data.x, data.x - lagged(data, data.x)
    for text, expected in {
        "L(x)": lagged(data, x),
        "L(x, 3)": lagged(data, x, 3),
        "L(x, -2)": lagged(data, x, -2),
        "D(x)": change,
        "D(D(x))": change - lagged(data, change),
        "L(D(x), 2)": lagged(data, change, 2),
        "D(log(x))": np.log(x / lagged(data, x)),
        "I(L(x) < 1.5)": np.where(np.isnan(lagged(data, x)), np.nan, lagged(data, x) < 1.5),
    }.items():
        assert_allclose(evaluated(text, data, entity="firm", time="step"), expected, atol=1e-12, err_msg=text)


@pytest.mark.parametrize("kind", ["text", "category", "long ids", "nullable long ids"])
def test_a_change_of_auditor(data, rng, kind):
    codes = rng.integers(0, 2, len(data))
    names, ids = np.array(["PwC", "EY"])[codes], 2**60 + codes
    auditor = {"text": names, "category": pd.Categorical(names), "long ids": ids}.get(kind, pd.array(ids))
    table = data.assign(auditor=auditor)
    for text, gap in [
        ("auditor != L(auditor)", codes - lagged(data, codes)),
        ("L(auditor) != L(auditor, 2)", lagged(data, codes) - lagged(data, codes, 2)),
    ]:
        assert_allclose(evaluated(f"I({text})", table, entity="firm", time="step"), np.abs(gap), atol=1e-12)


def test_lags_are_taken_before_rows_are_left_out(data):
    fit = bh.ols("L(x) ~ 1", data.assign(w=data.step % 2), weights="w", entity="firm", time="step")
    assert fit.coef[0] == pytest.approx(np.nanmean(lagged(data, data.x)[data.step % 2 == 1]))


def month_ends(months):
    return pd.Series(pd.PeriodIndex.from_ordinals(months, freq="M").to_timestamp(how="end").normalize())


CALENDARS = {
    "fiscal years": ("year", lambda d: month_ends(12 * d.step + 2 * d.firm)),
    "quarters": ("quarter", lambda d: month_ends(3 * d.step + d.firm % 3 - 40)),
    "months": ("month", lambda d: month_ends(d.step)),
    "weeks": ("week", lambda d: pd.Timestamp("1969-10-06") + pd.to_timedelta(7 * d.step + d.firm, "D")),
    "trading days": ("day", lambda d: pd.Series(pd.bdate_range("2020-12-15", periods=30)[d.step])),
    "yyyymm": ("month", lambda d: month_ends(d.step).dt.strftime("%Y%m").astype(int)),
    "yyyymmdd": ("quarter", lambda d: month_ends(3 * d.step).dt.strftime("%Y%m%d").astype(float)),
    "date objects": ("month", lambda d: month_ends(d.step).dt.date),
    "periods": ("quarter", lambda d: month_ends(3 * d.step).dt.to_period("Q")),
    "local midnights": ("month", lambda d: (month_ends(d.step) + pd.Timedelta(days=1)).dt.tz_localize("Asia/Tokyo")),
    "years": ("1", lambda d: d.step + 1990),
}


@pytest.mark.parametrize("calendar", CALENDARS)
def test_dates_step_by_their_commonest_spacing(data, calendar):
    step, dates = CALENDARS[calendar]
    table, keys = data.assign(date=dates(data)), {"entity": "firm", "time": "date"}
    for each in [table] if calendar == "periods" else [table, pl.from_pandas(table)]:
        assert_allclose(evaluated("L(x)", each, **keys), lagged(data, data.x))
    assert f"Time step: {step}" in bh.ols("x ~ L(x)", table, **keys).summary()


def test_years_of_52_or_53_weeks_that_end_near_new_year():
    """Two of these fall in 2016 and none in 2015, so no calendar year can be the step."""
    dates = pd.to_datetime(["2013-12-28", "2014-12-27", "2016-01-02", "2016-12-31", "2017-12-30"])
    with pytest.raises(bh.Error, match="the same year"):
        bh.ols("L(x) ~ 1", {"x": np.arange(5), "date": dates}, time="date")


def test_a_hole_of_over_two_weeks_in_daily_dates_is_a_gap():
    days = np.datetime64("2020-01-01") + np.array([0, 1, 2, 16, 17, 32, 33], "m8[D]")
    assert_allclose(evaluated("L(x)", {"x": np.arange(1, 8), "t": days}, time="t"), [np.nan, 1, 2, 3, 4, np.nan, 6])


def test_period_sets_the_step():
    data = {"x": [1, 2, 3, 4], "t": pd.to_datetime(["2001-12-31", "2002-03-31", "2003-09-30", "2005-01-31"])}
    assert_allclose(evaluated("L(x)", data, time=bh.period("t", "year")), [np.nan, 1, 2, np.nan])


@pytest.mark.parametrize(
    ("time", "words"),
    [
        ([1, 2, 2, 3], "Rows 1 and 2 both have t = 2"),
        ([2000, 2002, 2004, 2006], "No two rows are one step apart"),
        ([1, 1.5, 2, 2.5], "whole numbers or dates, but it holds '1.5'"),
        (["2001Q1", "2001Q2", "2001Q3", "2001Q4"], "whole numbers or dates"),
        (np.datetime64("2020-01-01") + 14 * np.arange(4).astype("m8[D]"), "14 days apart"),
        (np.datetime64("2020-01-01T09") + np.arange(4).astype("m8[h]"), "several times on one day"),
    ],
)
def test_unclear_time_is_an_error_wherever_its_order_is_used(time, words):
    data = {"x": [1, 4, 2, 8], "t": time}
    assert bh.ols("x ~ 1", data, time="t").n == 4
    for formula, vcov in [("D(x) ~ 1", "iid"), ("x ~ 1", bh.newey_west(1))]:
        with pytest.raises(bh.Error, match=words):
            bh.ols(formula, data, time="t", vcov=vcov)


@pytest.mark.parametrize("time", [[2000, 2002, 2004] * 2, [20000101, 20000115, 20000129] * 2])
def test_driscoll_kraay_needs_a_clear_step_even_with_no_entity(time):
    with pytest.raises(bh.Error, match="apart"):
        bh.ols("x ~ 1", {"x": [1, 4, 2, 8, 5, 7], "t": time}, time="t", vcov=bh.driscoll_kraay(1))
