"""Every public name has a docstring, and every public parameter an entry in it."""

import dataclasses
import functools
import importlib
import inspect
import re

import pytest

import instfast
from tests.test_package import PACKAGES


def ours(value):
    return (getattr(value, "__module__", None) or "").startswith("instfast")


def entries(docstring, sections=("Parameters",)):
    """The names that head the entries of some sections of a NumPy-style docstring."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    body = "\n".join(text for title, text in zip(parts[1::2], parts[2::2], strict=True) if title in sections)
    heads = re.findall(r"^(\**\w+(?:, \**\w+)*)(?: :.*)?$", body, flags=re.MULTILINE)
    return {name.lstrip("*") for head in heads for name in head.split(", ")}


def written_docstring(value):
    """The docstring of a function or class, unless `dataclass` or `NamedTuple` made it up."""
    docstring = inspect.cleandoc(value.__doc__ or "")
    return "" if docstring.startswith(f"{value.__name__}(") else docstring


def faults(name, docstring, function=None, named=()):
    if not docstring:
        yield f"{name} has no docstring"
    parameters = inspect.signature(function).parameters if function else ()
    if missing := [p for p in parameters if p not in {"self", *named} and not p.startswith("_")]:
        yield f"{name} does not describe {', '.join(missing)}"


def class_faults(name, cls):
    docstring = written_docstring(cls)
    bases = [base for base in cls.__mro__ if ours(base)]
    # A result is read rather than built, so its fields may be listed as attributes.
    is_record = dataclasses.is_dataclass(cls) or issubclass(cls, tuple)
    named = entries(docstring, ("Parameters", "Attributes") if is_record else ("Parameters",))
    built_here = any("__init__" in vars(base) or "__new__" in vars(base) for base in bases)
    yield from faults(name, docstring, cls if built_here else None, named)
    for member in sorted({member for base in bases for member in vars(base) if not member.startswith("_")}):
        value = getattr(cls, member)
        text = inspect.getdoc(value) or ""
        if isinstance(value, property | functools.cached_property):
            yield from faults(f"{name}.{member}", text)
        elif inspect.isroutine(value) and ours(value):
            yield from faults(f"{name}.{member}", text, value, entries(text) | entries(docstring))


def all_faults(name, value):
    if inspect.isclass(value):
        return list(class_faults(name, value))
    docstring = written_docstring(value)
    return list(faults(name, docstring, value if callable(value) else None, entries(docstring)))


@pytest.mark.parametrize("module", ["instfast", *(f"instfast.{package}" for package in PACKAGES)])
def test_public_names_and_their_parameters_are_documented(module):
    module = importlib.import_module(module)
    found = []
    for name in module.__all__:
        if callable(value := getattr(module, name)) or inspect.ismodule(value):
            found += all_faults(name, value)
    assert not found, "\n".join(found)


def test_gaps_are_found():
    class Sample:
        """A summary that mentions b.

        Parameters
        ----------
        a : int
            b

        Returns
        -------
        b : int
        """

        def __init__(self, a, b): ...

        def method(self, a, c):
            """A summary."""

        @property
        def size(self): ...

    Sample.__module__ = Sample.method.__module__ = instfast.__name__
    assert all_faults("Sample", Sample) == [
        "Sample does not describe b",
        "Sample.method does not describe c",
        "Sample.size has no docstring",
    ]
