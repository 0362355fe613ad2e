"""Every loss that users can name."""

from typing import Any

from ._classes import Exponential, Hinge, Logistic
from ._family import Family
from ._positive import Gamma, NegativeBinomial, Poisson, QuasiPoisson
from ._quantile import Quantile
from ._real import Gaussian, Huber
from ._shares import Beta, Binomial
from ._tweedie import Tweedie

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian,
        Huber,
        Quantile,
        Poisson,
        Gamma,
        QuasiPoisson,
        NegativeBinomial,
        Tweedie,
        Binomial,
        Beta,
        Logistic,
        Exponential,
        Hinge,
    )
}


def family_of(settings: Any) -> Family:
    return FAMILIES[settings.loss].of(settings)
