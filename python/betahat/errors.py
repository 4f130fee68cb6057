"""The error and the warning that users see, and the phrases that their messages share."""

import functools
import operator
import os
import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any

_NOT_USERS = (os.path.dirname(__file__) + os.sep, functools.__file__)  # the second runs the cached properties


class Error(ValueError):
    """Bad input. The message names the cause and the remedy."""


class FitWarning(UserWarning):
    """Something that a result's reader should know, such as an omitted column."""


def warn(message: str) -> None:
    """Issue a `FitWarning` at the user's own line."""
    warnings.warn(message, FitWarning, skip_file_prefixes=_NOT_USERS)


def changed(what: str = "The data", remark: str = "") -> Error:
    """The error for rows that are no longer those fitted."""
    remedy = " ".join(filter(None, [remark, "Fit again, or fit on a copy."]))
    return Error(f"{what} has changed since the fit read it, so its rows no longer match. {remedy}")


def counted(count: int, noun: str) -> str:
    """'1 row', '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, quoted."""
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def suggestion(name: str, known: Collection[str], plural: str) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_lowercase = {other.lower(): other for other in known}
    near = get_close_matches(name.lower()[:200], by_lowercase, n=1)
    if near:
        return f"Did you mean '{by_lowercase[near[0]]}'?"
    return f"The {plural} are {listed(known, 20)}." if known else f"There are no {plural}."


def check_option(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise Error(f"{option}={value!r} is not known. Use one of {listed(choices, 20)}.")


def check_whole(option: str, value: Any, least: int, most: int = 2**31 - 1) -> int:
    """The value as an int, if it is a whole number in the range."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise Error(f"{option} must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return operator.index(value)


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """An optional dependency, or an error with its install command."""
    try:
        return import_module(module)
    except ImportError as error:
        raise Error(
            f"{purpose} needs the package '{module}'. In betahat's folder, run: pip install \".[{extra}]\""
        ) from error
