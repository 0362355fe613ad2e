"""Methods that an object offers only in some states, and that say why when it does not."""

from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])
Objection = Callable[[Any], str | None]


class _ConditionalMethod:
    def __init__(self, method: Callable[..., Any], objection: Objection) -> None:
        self._method = method
        self._objection = objection
        update_wrapper(cast(Any, self), method)

    def __get__(self, instance: Any, owner: type | None = None) -> Callable[..., Any]:
        if instance is None:  # `Class.method(instance)` must meet the same objection

            def unbound(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
                return self.__get__(instance)(*args, **kwargs)

            return update_wrapper(unbound, self._method)
        if reason := self._objection(instance):
            # With `name` given as None, Python suggests no look-alike attribute after the reason.
            message = f"{type(instance).__name__}.{self._method.__name__} is not available: {reason}"
            raise AttributeError(message, name=None, obj=instance)
        return MethodType(self._method, instance)


def offered_unless(objection: Objection) -> Callable[[Method], Method]:
    """Withdraw a method while `objection(self)` returns a reason, and not None.

    As with scikit-learn's `available_if`, `hasattr` is then False. Here the reason is the error's message.
    """

    def decorate(method: Method) -> Method:
        return cast(Method, _ConditionalMethod(method, objection))

    return decorate
