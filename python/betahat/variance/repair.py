"""The repair of a multi-way cluster variance, which the kernel calls back for."""

import numpy as np

from betahat.data.columns import Floats


def without_negative_part(vcov: Floats, standardize: Floats) -> Floats | None:
    """`vcov` less the negative part of A vcov A', with A = `standardize`; None if that is only rounding.

    `vcov` is in a well-conditioned basis, whose bread has a unit diagonal. With nearly collinear columns, A vcov A'
    loses its small eigenvalues. So write vcov = F J F', with J holding signs, and A F = U S W'. Then S W'JW S has
    the same eigenvalues, and is graded, which keeps their digits.
    The result is a product R R', so a Wald test finds no trace of variance in the repaired directions.
    """
    if not (np.isfinite(vcov).all() and np.isfinite(standardize).all()):
        return None
    values, vectors = np.linalg.eigh(vcov)  # their signs are the same in any basis, and can be told only in this one
    real = np.abs(values) > 1e-14 * np.abs(values).max()
    if not (real & (values < 0)).any():
        return None
    factor, signs = vectors[:, real] * np.sqrt(np.abs(values[real])), np.sign(values[real])
    factor[~vcov.any(axis=1)] = 0  # omitted columns
    _, lengths, axes = np.linalg.svd(standardize @ factor, full_matrices=False)
    values, vectors = np.linalg.eigh(lengths[:, None] * (axes * signs @ axes.T) * lengths)
    positive = slice((signs < 0).sum(), None)
    roots = factor @ axes.T @ (vectors[:, positive] / lengths[:, None] * np.sqrt(values[positive].clip(0)))
    repaired: Floats = roots @ roots.T
    return repaired
