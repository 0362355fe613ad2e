"""Weighted moments by their definitions."""

import numpy as np


def fade(n, halflife):
    return 0.5 ** (np.arange(n)[::-1] / halflife)


def centred(X, weights):
    Z = np.asarray(X, dtype=np.float64) - X[np.argmax(weights)]
    return Z - np.average(Z, axis=0, weights=weights)


def moment(X, weights, order):
    axes = "ijkl"[:order]
    formula = "t," + ",".join("t" + axis for axis in axes) + "->" + axes
    return np.einsum(formula, weights / weights.sum(), *[centred(X, weights)] * order)


def tensor(X, weights):
    CC = np.multiply.outer(*[moment(X, weights, 2)] * 2)
    return moment(X, weights, 4) - CC - CC.transpose(0, 2, 1, 3) - CC.transpose(0, 2, 3, 1)


def contract(X, weights, directions):
    return np.einsum("ijkl,ni,nj->nkl", tensor(X, weights), directions, directions)
