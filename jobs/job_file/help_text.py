"""The docstring under each field of a settings class.

pydantic can read these as each class is made. That doubles the time that our imports take, on every worker too.
"""

import ast
import inspect
import textwrap
from itertools import pairwise

from pydantic import BaseModel


def help_texts(settings: type[BaseModel]) -> dict[str, str]:
    """By the keys of the job file. A subclass's text replaces that of its base."""
    texts: dict[str, str] = {}
    for base in reversed(settings.__mro__[: settings.__mro__.index(BaseModel)]):
        texts |= _docstrings(base)
    fields = settings.model_fields
    return {
        field.alias or name: text for name, field in fields.items() if (text := field.description or texts.get(name))
    }


def _docstrings(settings: type) -> dict[str, str]:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(settings))).body[0]
    except (OSError, TypeError, SyntaxError):  # It has no source that can be read, as in a notebook.
        return {}
    docstrings = {}
    for statements in pairwise(getattr(definition, "body", ())):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                docstrings[name] = inspect.cleandoc(text)
    return docstrings
