"""The summaries that families share, their passes over the rows, and the small linear algebra on them."""

from ._central import full_moment, packed_moment
from ._comoments import MAX_GRAMIAN_COLUMNS, CoMoments, batch_comoments, source_comoments
from ._directional import (
    DirectionalMoments,
    check_directions,
    contract_in_two_passes,
    marginal_cumulants,
    require_matching,
)
from ._factor import Factored, batch_factor, factor_rows, qr_block_values, root_of_gramian, triangular
from ._following import Followed, Statistic, follow
from ._shift import Trial, aperiodic, judge, spread_rows, sum_near_mean, translate_triangles
from ._single import ROUNDING, single_pays, units_near, unreported_rows
from ._spectrum import (
    VALUE_NOISE,
    Equilibrated,
    detached,
    equilibrate,
    equilibrate_factor,
    faded_beyond_solving,
    hidden_constant,
    positive_eigenvalues,
    rank_threshold,
)
from ._tensor import (
    MAX_TENSOR_COLUMNS,
    SymmetricTensor,
    TensorMoments,
    batch_tensor,
    finite_fourth_powers,
    projected_tensor,
    require_tensor_fits,
)
from ._underflow import (
    SMALLEST_FACTOR,
    column_spreads,
    faded_columns,
    require_comoments_in_range,
    require_fourth_powers_in_range,
)
from ._weighted import PART_ROWS, weighted_directional, weighted_guess, weighted_tensor
from ._window_state import WindowState

__all__ = [
    "MAX_GRAMIAN_COLUMNS",
    "MAX_TENSOR_COLUMNS",
    "PART_ROWS",
    "ROUNDING",
    "SMALLEST_FACTOR",
    "VALUE_NOISE",
    "CoMoments",
    "DirectionalMoments",
    "Equilibrated",
    "Factored",
    "Followed",
    "Statistic",
    "SymmetricTensor",
    "TensorMoments",
    "Trial",
    "WindowState",
    "aperiodic",
    "batch_comoments",
    "batch_factor",
    "batch_tensor",
    "check_directions",
    "column_spreads",
    "contract_in_two_passes",
    "detached",
    "equilibrate",
    "equilibrate_factor",
    "factor_rows",
    "faded_beyond_solving",
    "faded_columns",
    "finite_fourth_powers",
    "follow",
    "full_moment",
    "hidden_constant",
    "judge",
    "marginal_cumulants",
    "packed_moment",
    "positive_eigenvalues",
    "projected_tensor",
    "qr_block_values",
    "rank_threshold",
    "require_comoments_in_range",
    "require_fourth_powers_in_range",
    "require_matching",
    "require_tensor_fits",
    "root_of_gramian",
    "single_pays",
    "source_comoments",
    "spread_rows",
    "sum_near_mean",
    "translate_triangles",
    "triangular",
    "units_near",
    "unreported_rows",
    "weighted_directional",
    "weighted_guess",
    "weighted_tensor",
]
