"""The errors that a user can put right. The command line shows them as one message."""

from collections.abc import Collection
from importlib.util import find_spec

_EXTRAS = {
    "risk": ("lightgbm", "xgboost", "optuna", "prv_accountant"),
    "app": ("shiny",),
    "cluster": ("distributed",),
}


class InputError(ValueError):
    """A file, value or option that cannot be used. The message names the cause."""


class MissingExtraError(ImportError):
    """An optional part of physiostat is not installed."""


def has_extra(extra: str) -> bool:
    return all(find_spec(module) for module in _EXTRAS[extra])


def require_extra(extra: str) -> None:
    """The command names the libraries, so that it works however physiostat was installed."""
    if has_extra(extra):
        return
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    wanted = " ".join(
        f'"{need.name}{need.specifier}"'
        for need in map(Requirement, requires("physiostat") or [])
        if need.marker and need.marker.evaluate({"extra": extra})
    )
    raise MissingExtraError(f"This needs the extra physiostat[{extra}]. Run: pip install {wanted}")


def check_choice(parameter: str, value: object, allowed: Collection[object]) -> None:
    if value not in allowed:
        choices = ", ".join(map(str, allowed))
        raise InputError(f"{parameter} is {value!r}; it must be one of: {choices}.")


def check_range(parameter: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{parameter} is {value:g}; it must be from {low:g} to {high:g}.")


def is_published(preset: str) -> bool:
    """Whether `preset` asks for what the paper did."""
    check_choice("preset", preset, ("default", "published"))
    return preset == "published"
