"""Weighted moments by their definitions."""

import numpy as np


def fade(n, halflife):
    return 0.5 ** (np.arange(n)[::-1] / halflife)


def centred(X, weights):
    Z = np.asarray(X, dtype=np.float64) - X[np.argmax(weights)]
    return Z - np.average(Z, axis=0, weights=weights)


def moment(X, weights, order):
    """Of order 2, 3 or 4."""
    Z = centred(X, weights)
    pairs = (Z[:, :, None] * Z[:, None, :]).reshape(len(Z), -1)
    left, right = (pairs if order > 2 else Z), (pairs if order > 3 else Z)
    return (left.T * (weights / weights.sum()) @ right).reshape(Z.shape[1:] * order)


def tensor(X, weights):
    CC = np.multiply.outer(*[moment(X, weights, 2)] * 2)
    return moment(X, weights, 4) - CC - CC.transpose(0, 2, 1, 3) - CC.transpose(0, 2, 3, 1)


def contract(X, weights, directions):
    return np.einsum("ijkl,ni,nj->nkl", tensor(X, weights), directions, directions)
