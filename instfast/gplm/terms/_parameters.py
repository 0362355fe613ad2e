"""scikit-learn's protocol of parameters, for terms."""

import copy
import dataclasses
from typing import Any, Self


class Parameters:
    """The fields of a dataclass, which checks them in `__post_init__`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The term's arguments, by name.

        Parameters
        ----------
        deep : bool
            It changes nothing, since a term holds no estimator.
        """
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]

    def set_params(self, **params: Any) -> Self:
        """Change some arguments, and return self. If they are refused, the term stays as it was.

        Parameters
        ----------
        **params
            The new values, by name.
        """
        if unknown := sorted(params.keys() - (known := self.get_params()).keys()):
            raise ValueError(f"{type(self).__name__} has no parameter {unknown[0]!r}; it has {list(known)}")
        changed = copy.copy(self)
        vars(changed).update(params)
        changed.__post_init__()
        vars(self).update(vars(changed))
        return self

    def __post_init__(self) -> None:
        pass

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)
