from tests.support import skewed_rows


def regression(rng, n=300, p=8, noise=1.0):
    X = skewed_rows(rng, n, p)
    return X, X[:, :3] @ [2.0, -1.0, 0.5] + 3 + noise * rng.normal(size=n)


def correlated(rng, n, p, own=0.03):
    """Columns that are nearly one column, on which coordinate descent crawls."""
    X = rng.normal(size=(n, 1)) + own * rng.normal(size=(n, p))
    return X, X[:, :3] @ [20.0, -10.0, 5.0] + 0.1 * rng.normal(size=n)
