"""Fourth-order cumulants by their definitions."""

import numpy as np


def centred(X):
    X = np.asarray(X, dtype=np.float64)
    return X - X.mean(axis=0)


def contract(X, directions):
    Z = centred(X)
    C = Z.T @ Z / len(Z)
    return np.array(
        [
            (Z.T * (Z @ eta) ** 2) @ Z / len(Z) - (eta @ C @ eta) * C - 2 * np.outer(C @ eta, C @ eta)
            for eta in directions
        ]
    )


def tensor(X):
    Z = centred(X)
    n, d = Z.shape
    pairs = (Z[:, :, None] * Z[:, None, :]).reshape(n, d * d)
    CC = np.multiply.outer(Z.T @ Z / n, Z.T @ Z / n)
    return (
        (pairs.T @ pairs / n).reshape(d, d, d, d) - CC - CC.transpose(0, 2, 1, 3) - CC.transpose(0, 2, 3, 1)
    )
