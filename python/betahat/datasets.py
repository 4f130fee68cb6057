"""Small data to try things on."""

from __future__ import annotations  # Otherwise inspect.signature looks up names that only mypy imports.

from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.errors import check_whole

if TYPE_CHECKING:
    import pandas as pd

_FIRST_YEAR, _YEARS = 2004, 20
_BIG_FOUR, _AUDITORS, _INDUSTRIES = 4, 40, 48


def anscombe() -> pd.DataFrame:
    """Anscombe's quartet: four pairs, `x1`, `y1` to `x4`, `y4`, that share one regression line.

    References
    ----------
    F. J. Anscombe (1973), "Graphs in statistical analysis", The American Statistician 27, 17-21.
    """
    import pandas as pd

    x = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]
    columns = {
        "x1": x,
        "x2": x,
        "x3": x,
        "x4": [8, 8, 8, 8, 8, 8, 8, 19, 8, 8, 8],
        "y1": [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68],
        "y2": [9.14, 8.14, 8.74, 8.77, 9.26, 8.10, 6.13, 3.10, 9.13, 7.26, 4.74],
        "y3": [7.46, 6.77, 12.74, 7.11, 7.81, 8.84, 6.08, 5.39, 8.15, 6.42, 5.73],
        "y4": [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.50, 5.56, 7.91, 6.89],
    }
    return pd.DataFrame(columns, dtype=float)


def audit_fees(n: int, seed: int = 0) -> pd.DataFrame:
    """A simulated firm-year panel of audit fees. No row describes a real firm.

    Parameters
    ----------
    n : int
        The number of rows.
    seed : int
        The same seed gives the same table.

    Returns
    -------
    pandas.DataFrame
        Sorted by `firm` and `year`, with `attrs["label"]` saying that it is simulated. The keys are `firm`,
        `year`, `industry`, `auditor` and `office` (within auditor). `fees` is in dollars, and `assets` and
        `sales` in millions. `roa`, `leverage`, `current_ratio` and `invrec` (inventory and receivables over
        assets) are ratios, and `segments` is a count. `big4`, `loss`, `foreign`, `going_concern` and `busy`
        (a December year-end) are 0 or 1. About 1% of `fees` and 2% of `leverage` and `invrec` are missing.

    Notes
    -----
    log(fees) = 9.8 + 0.5 log(assets) + 0.35 big4 + 0.15 loss - 0.3 roa + 0.2 leverage + 0.4 invrec
    + 0.05 segments + 0.2 foreign + 0.1 going_concern + 0.08 busy, plus effects of the firm, the year, the
    industry and the office, and noise whose spread grows with size. The firm's effect calls for clustering.

    Examples
    --------
    >>> bh.datasets.audit_fees(1000).shape
    (1000, 18)
    """
    import pandas as pd

    n = check_whole("n", n, 1)
    rng = np.random.default_rng(check_whole("seed", seed, 0, 2**63 - 1))

    # Each firm is listed for one unbroken spell.
    spells = rng.integers(4, _YEARS - 3, n // 4 + 1)
    firms = int(np.searchsorted(np.cumsum(spells), n)) + 1
    spells = spells[:firms]
    firm = np.repeat(np.arange(firms), spells)[:n]
    age = np.arange(n) - (np.cumsum(spells) - spells)[firm]
    year = rng.integers(0, _YEARS - spells + 1)[firm] + age
    industry = rng.integers(0, _INDUSTRIES, firms)[firm]

    firm_size = rng.normal(6, 2, firms)
    size = firm_size[firm] + 0.04 * age + rng.normal(0, 0.2, n)

    # Larger firms hire the Big Four. One firm in three chooses again partway through its spell.
    big = firm_size + rng.logistic(0, 1.2, (2, firms)) > 5
    hired = np.where(big, rng.integers(0, _BIG_FOUR, big.shape), rng.integers(_BIG_FOUR, _AUDITORS, big.shape))
    auditor = hired[(age >= rng.integers(1, 3 * spells)[firm]).astype(np.intp), firm]
    cities = min(max(firms // 200, 2), 50)
    office = auditor * cities + rng.integers(0, cities, firms)[firm]

    roa = rng.normal(0.04, 0.05, firms)[firm] + 0.01 * (size - 6) + 0.04 * rng.standard_t(4, n)
    leverage = rng.beta(2, 5, firms)[firm] * rng.lognormal(0, 0.2, n)
    traits: dict[str, tuple[float, Any]] = {
        "big4": (0.35, auditor < _BIG_FOUR),
        "loss": (0.15, roa < 0),
        "roa": (-0.3, roa),
        "leverage": (0.2, leverage),
        "current_ratio": (0, rng.lognormal(0.9, 0.5, n) / (1 + leverage)),
        "invrec": (0.4, rng.beta(2, 6, firms)[firm] * rng.uniform(0.8, 1, n)),
        "segments": (0.05, 1 + rng.poisson(np.maximum(firm_size, 1) / 5)[firm]),
        "foreign": (0.2, (firm_size + rng.logistic(0, 2, firms) > 7)[firm]),
        "going_concern": (0.1, roa + rng.normal(0, 0.04, n) < -0.12),
        "busy": (0.08, (rng.random(firms) < 0.7)[firm]),
    }
    log_fees = 9.8 + 0.5 * size + 0.03 * year + sum(slope * values for slope, values in traits.values())
    for codes, spread in ((firm, 0.35), (industry, 0.2), (office, 0.1)):
        log_fees += rng.normal(0, spread, codes.max() + 1)[codes]
    log_fees += rng.normal(0, 0.25, n) * np.exp(0.08 * (size - 6))

    columns = {
        "firm": firm + 1001,
        "year": year + _FIRST_YEAR,
        "industry": industry + 1,
        "auditor": auditor + 1,
        "office": office + 1,
        "fees": np.exp(log_fees).round(),
        "assets": np.exp(size),
        "sales": np.exp(size + rng.normal(-0.2, 0.5, firms)[firm] + rng.normal(0, 0.15, n)),
        **{name: values.astype(np.int64) if values.dtype == bool else values for name, (_, values) in traits.items()},
    }
    for name, share in (("fees", 0.01), ("leverage", 0.02), ("invrec", 0.02)):
        columns[name][rng.random(n) < share] = np.nan
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs["label"] = "Simulated audit fees: no row describes a real firm"
    return frame


def audit_study(n: int, seed: int = 0) -> pd.DataFrame:
    """The simulated panel of `audit_fees`, with an instrument and a staggered reform. No row describes a real firm.

    Parameters
    ----------
    n, seed : int
        As for `audit_fees`.

    Returns
    -------
    pandas.DataFrame
        It adds `distance`, in miles to the nearest Big Four office, which goes with `big4` and has no effect of its
        own on fees; and `reform`, the year from which a new audit rule binds the firm, missing where none does.
        The rule raises log(fees) by 0.05 in its first year, 0.10 in the second and 0.15 from then on.

    Examples
    --------
    >>> bh.datasets.audit_study(1000).shape
    (1000, 20)
    """
    frame = audit_fees(n, seed)
    rng = np.random.default_rng([seed, 1])
    firm = frame["firm"].to_numpy() - frame["firm"].min()
    firms = firm.max() + 1
    frame["distance"] = np.exp(3.5 - 0.8 * frame["big4"] + rng.normal(0, 0.8, firms)[firm]).round(1)
    frame["reform"] = rng.choice([2012, 2014, 2016, np.nan], firms, p=[0.2, 0.2, 0.2, 0.4])[firm]
    years_bound = (frame["year"] - frame["reform"] + 1).clip(0, 3).fillna(0)
    frame["fees"] = (frame["fees"] * np.exp(0.05 * years_bound)).round()
    return frame
