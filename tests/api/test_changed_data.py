"""If the data changes after a fit, the fit gives its own results or an error, and never a mixture."""

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from betahat import _core

ROWS = np.arange(72)
RESULTS = {
    "ols": lambda data: bh.ols("y ~ x", data),
    "ols_many": lambda data: bh.ols_many(["y ~ x", "y ~ 1"], data)[0],
    "panel": lambda data: bh.panel("y ~ x", data, "g"),
    "ols_by": lambda data: bh.ols_by("y ~ x", data, "g"),
    "a group": lambda data: bh.ols_by("y ~ x", data, "g")[1],
    "ols_rolling": lambda data: bh.ols_rolling("y ~ x", data, 10),
    "ols_batch": lambda data: bh.ols_batch(data["x"], data["y"]),
}
CHANGES = {
    "y shifted": lambda data: np.add(data["y"], 7, out=data["y"]),
    "x rescaled": lambda data: np.multiply(data["x"], -4, out=data["x"]),
    "one y": lambda data: data["y"].put(13, 50),
    "the groups": lambda data: data["g"].sort(),
}


def columns():
    x, e = np.random.default_rng(5).normal(size=(2, 72))
    return {"y": ROWS % 3 + 2 * x + e, "x": x, "g": ROWS % 3}


def assert_own_or_refused(ask, expected):
    try:
        answer = ask()
    except bh.Error as error:
        assert "changed" in str(error)
    else:
        np.testing.assert_allclose(answer, expected, atol=1e-9)


@pytest.mark.parametrize("make", RESULTS.values(), ids=RESULTS)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize(("before", "after"), [("coef", "resid"), ("coef", "fitted"), ("resid", "fitted")])
def test_values_by_row_are_those_of_the_data_as_fitted(make, change, before, after):
    data = columns()
    result, expected = make(data), getattr(make(columns()), after)
    getattr(result, before)
    change(data)
    assert_own_or_refused(lambda: getattr(result, after), expected)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("holder", [dict, lambda data: pd.DataFrame(data, copy=False)], ids=["dict", "pandas"])
def test_a_groups_fit_is_that_of_the_data_as_fitted(change, holder):
    data, rows = columns(), ROWS % 3 == 1
    fits, expected = bh.ols_by("y ~ x", holder(data), "g"), np.polyfit(data["x"][rows], data["y"][rows], 1)[::-1]
    change(data)
    assert_own_or_refused(lambda: fits[1].coef, expected)


@pytest.mark.parametrize("name", ["ols", "ols_many", "panel", "ols_by", "a group", "ols_rolling"])
@pytest.mark.parametrize("parts", [1, 2])
def test_a_file_that_is_written_again_does_not_leak_into_the_fit(tmp_path, name, parts):
    def write(data):
        for part, rows in enumerate(np.split(ROWS, parts)):
            data.iloc[rows].to_parquet(tmp_path / f"part{part}.parquet", index=False)

    data = pd.DataFrame(columns())
    write(data)
    result = RESULTS[name](tmp_path / ("part0.parquet" if parts == 1 else "part*.parquet"))
    write(data.assign(y=data.y + 7, extra=0))
    assert_own_or_refused(lambda: result.fitted, RESULTS[name](data).fitted)


@pytest.mark.parametrize("order", ["C", "F"])
def test_no_swap_of_two_values_or_change_of_two_signs_goes_unseen(rng, instruction_set, order):
    X, y = np.asarray(rng.normal(size=(531, 2)), order=order), rng.normal(size=531)
    swaps = [(np.s_[[0, row], 0], X[[row, 0], 0]) for row in range(1, len(X))]
    signs = [(place, -X[place]) for place in (*range(len(X)), np.s_[:, 0], np.s_[:, :])]
    for place, values in swaps + signs:
        changed = X.copy(order)
        fit = bh.ols_xy(changed, y, intercept=False)
        changed[place] = values
        with pytest.raises(bh.Error, match="changed"):
            _ = fit.resid


@pytest.mark.parametrize("rows", [7, 24, 1001])
def test_equal_values_that_lie_elsewhere_are_no_change(rng, instruction_set, rows):
    matrix = rng.integers(0, 99, (rows, 6)).astype(float)
    layouts = [matrix, np.asfortranarray(matrix), matrix.astype(np.int8), np.repeat(matrix, 2, axis=1)[:, ::2]]
    assert len({_core.checksum(_core.Design(rows, list(each.T))) for each in layouts}) == 1
