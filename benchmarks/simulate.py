"""Seeded, simulated inputs, and the regression as a practised NumPy user writes it."""

import numpy as np
import polars as pl


def regressors(rows, columns, order="C", seed=0):
    """X with means away from zero, and a y whose noise grows with the first column."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) if order == "C" else rng.normal(size=(columns, rows)).T
    X += np.linspace(-2, 2, columns)
    return X, X.sum(axis=1) + rng.normal(size=rows) * (1 + np.abs(X[:, 0]))


def frame(rows, columns, **keys):
    """A Polars table of x0, x1, ... and y, with its regressors' names and its formula."""
    X, y = regressors(rows, columns, "F")
    names = [f"x{j}" for j in range(columns)]
    return pl.DataFrame({"y": y, **dict(zip(names, X.T)), **keys}), names, "y ~ " + " + ".join(names)


def add_ones(X):
    full = np.empty_like(X, shape=(*X.shape[:-1], X.shape[-1] + 1), dtype=float)
    full[..., 0], full[..., 1:] = 1, X
    return full


def numbers(fit, names=None):
    """Coefficients and errors, as one array."""
    picked = slice(None) if names is None else [fit.names.index(name) for name in names]
    return fit.coef[picked], fit.se[picked]


def numpy_errors(X, resid, bread, vcov, groups=None):
    n, k = X.shape
    if vcov == "iid":
        return np.sqrt(np.diag(bread) * (resid @ resid) / (n - k))
    if groups is not None:
        sums = np.array([np.bincount(groups, column * resid) for column in X.T])
        count = sums.shape[1]
        meat = sums @ sums.T * count / (count - 1) * (n - 1) / (n - k)
    else:
        meat, block = np.zeros((k, k)), max(2048, 60_000 // k)  # blocks stay in cache
        for top in range(0, n, block):
            rows, errors = X[top : top + block], resid[top : top + block]
            if vcov == "hc3":
                errors = errors / (1 - np.einsum("ij,ij->i", rows @ bread, rows))
            scores = rows * errors[:, None]
            meat += scores.T @ scores
        meat *= n / (n - k) if vcov == "hc1" else 1
    return np.sqrt(np.einsum("ij,ji->i", bread @ meat, bread))


def normal_equations(X, y, vcov="iid", groups=None):
    """X holds its own constant."""
    bread = np.linalg.inv(X.T @ X)
    coef = bread @ (y @ X)
    return coef, numpy_errors(X, y - X @ coef, bread, vcov, groups)


def lstsq(X, y, vcov="iid", groups=None):
    coef = np.linalg.lstsq(X, y, rcond=None)[0]
    return coef, numpy_errors(X, y - X @ coef, np.linalg.inv(X.T @ X), vcov, groups)


def two_way(X, y, keys):
    """Clustered by two keys of codes, where each pair of them is one row. Negative eigenvalues are left."""
    (n, k), bread = X.shape, np.linalg.inv(X.T @ X)
    coef = bread @ (y @ X)
    scores = X.T * (y - X @ coef)
    sums = [np.array([np.bincount(key, row) for row in scores]) for key in keys]
    meat, fewest = sum(each @ each.T for each in sums) - scores @ scores.T, min(each.shape[1] for each in sums)
    return coef, np.sqrt(np.diag(bread @ meat @ bread) * fewest / (fewest - 1) * (n - 1) / (n - k))
