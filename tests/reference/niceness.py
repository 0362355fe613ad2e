"""The definitions of the thesis's section 2.2, one monomial at a time."""

import itertools
import math
from collections import Counter

import numpy as np


def monomials(size):
    for degree in range(1, 5):
        yield from itertools.combinations_with_replacement(range(size), degree)


def moment(X, columns):
    return X[:, list(columns)].prod(axis=1).mean()


def source_dependence(S, mu):
    """The product measure is that of the columns of the sample `mu`."""
    return max(
        abs(moment(S, f) - math.prod(np.mean(mu[:, i] ** power) for i, power in Counter(f).items()))
        for f in monomials(S.shape[1])
    )


def noise_dependence(signal, noise):
    Z, d = np.hstack([signal, noise]), signal.shape[1]
    return max(
        abs(moment(Z, f) - moment(Z, [i for i in f if i < d]) * moment(Z, [i for i in f if i >= d]))
        for f in monomials(2 * d)
    )


def min_kurtosis(mu):
    return np.abs(np.mean(mu**4, axis=0) - 3 * np.mean(mu**2, axis=0) ** 2).min()


def noise_moments(E):
    return max(np.linalg.norm(E.T @ E), np.linalg.norm(np.einsum("ti,tj,tk->ijk", E, E, E))) / len(E)


def cumulant_norm(E, eta):
    """What 𝒬 maximises over unit η."""
    second = E.T @ E / len(E)
    fourth = (E.T * (E @ eta) ** 2) @ E / len(E)
    return np.linalg.norm(fourth - (eta @ second @ eta) * second - 2 * np.outer(second @ eta, second @ eta))
