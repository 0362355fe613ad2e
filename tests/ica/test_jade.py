import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from instfast._native import jacobi
from instfast.ica import ICA
from tests.ica.support import mixture
from tests.reference.cumulants import tensor
from tests.reference.ica import joint_diagonaliser
from tests.support import assert_close


@pytest.mark.sanitize
@pytest.mark.parametrize("size", [1, 2, 3, 7, 12])
def test_sweeps_match_numpy(rng, size):
    matrices = rng.normal(size=(9, size, size))
    matrices += matrices.transpose(0, 2, 1)
    entries = np.ascontiguousarray(matrices[:, *np.tril_indices(size)].T)
    assert_close(jacobi.diagonalise(entries, size, 0.0, 3)[0], joint_diagonaliser(matrices, 3), 1e-10)


def test_the_sources_are_a_fixed_point_of_the_reference(rng):
    sources = ICA(method="jade").fit_transform(mixture(rng, 5000, 5)[0])
    assert_close(joint_diagonaliser(tensor(sources).reshape(25, 5, 5), 1), np.eye(5), 1e-8)


def test_too_few_sweeps_are_reported(rng):
    with pytest.warns(ConvergenceWarning, match="did not converge in 1 iterations"):
        ica = ICA(method="jade", max_iter=1).fit(mixture(rng, 5000, 5)[0])
    assert not ica.diagnostics_.converged
