"""Peers that several benchmarks share, written as a practised user would."""

import fereg
import numpy as np


def event_study(data):
    """The mean effect after the start, from a dummy for each cohort at each time."""
    event = data.year - data.start
    cell = (data.start * 100 + event + 50).where(event != -1).fillna(0).astype(int)
    coef = fereg.feols("y ~ C(cell) | firm + year", data.assign(cell=cell), vcov={"CRV1": "firm"}).coef()
    sizes = cell.value_counts().sort_index().iloc[1:]
    return np.average(coef.to_numpy(), weights=sizes * (sizes.index % 100 >= 50))


def wild_bootstrap(X, y, starts):
    """The p-value for column 1, from 9,999 draws. The clusters begin at `starts`."""
    bread = np.linalg.inv(X.T @ X)
    coef = bread @ (y @ X)
    resid, z = y - X @ (coef - bread[1] * coef[1] / bread[1, 1]), X @ bread[1]
    scores, pulls = (np.add.reduceat(X * each[:, None], starts) for each in (resid, z))
    own, rng = scores @ bread[1], np.random.default_rng(0)

    def t(signs):
        return np.abs(signs @ own) / np.linalg.norm(signs * own - signs @ scores @ bread @ pulls.T, axis=1)

    draws = [t(rng.integers(0, 2, (101, len(starts)), np.int8) * 2.0 - 1) for _ in range(99)]
    return np.mean(np.concatenate(draws) >= t(np.ones((1, len(starts)))))


def entropy_weights(x, treated):
    """Newton's method, in full steps on standardized columns, to betahat's tolerance."""
    z = x[~treated]
    z -= x[treated].mean(0)
    z /= z.std(0)
    coef = np.zeros(x.shape[1])
    for _ in range(50):
        shares = np.exp(z @ coef)
        shares /= shares.sum()
        gaps = shares @ z
        if np.abs(gaps).max() < 1e-10:
            break
        coef -= np.linalg.solve((z.T * shares) @ z - np.outer(gaps, gaps), gaps)
    weights = np.ones(len(x))
    weights[~treated] = shares * treated.sum()
    return weights
