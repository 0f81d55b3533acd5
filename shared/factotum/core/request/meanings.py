"""Finds what each field of a request means, which is the docstring below the field in its model's source.

pydantic can do this too, but it parses the source whenever a model is imported, and that slows every cold start.
"""

import ast
import functools
import inspect
import itertools
import sys


def meaning_of(model: type, field_name: str) -> str:
    """Return a field's docstring in the nearest class that declares the field, or "" if it has none there."""
    owner = next(base for base in model.__mro__ if field_name in inspect.get_annotations(base))
    return _docstrings_in(owner.__module__).get((owner.__name__, field_name), "")


@functools.cache
def _docstrings_in(module: str) -> dict[tuple[str, str], str]:
    """Return the docstring of each field in a module, by the names of its class and of the field."""
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except OSError:  # only the compiled files were installed
        return {}
    found = {}
    for model in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        for pair in itertools.pairwise(model.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[model.name, name] = inspect.cleandoc(text)
    return found
