"""Frozen dataclasses, made quickly."""

from typing import Any, TypeVar

Frozen = TypeVar("Frozen")


def with_fields(cls: type[Frozen], fields: dict[str, Any]) -> Frozen:
    """cls(**fields), for all of its fields, in half the time of the generated `__init__`."""
    instance = object.__new__(cls)
    instance.__dict__.update(fields)
    return instance
