"""The numbers that a user may change in a search, and how they are checked."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from hishells_tui.errors import UserError
from hishells_tui.inputs import ROTATION_CURVES, parse_number

KEEP_CURVE = "catalog"  # as a run's rotation_curve: the one that the catalog has


def setting(default: Any, text: str, low: float = 0, high: float = 0, choices: tuple[str, ...] = ()) -> Any:
    """A field of a method's settings, with its help and the values that it may take."""
    return field(default=default, metadata={"help": text, "range": (low, high), "choices": choices})


@dataclass(frozen=True)
class Settings:
    """What every method has. Each extends it with its own."""

    rotation_curve: str = setting(
        KEEP_CURVE,
        f"Set the rotation curve of the whole catalog: {', '.join(ROTATION_CURVES)}. It does not change the search.",
        choices=(KEEP_CURVE, *ROTATION_CURVES),
    )

    def __post_init__(self) -> None:
        for name, low in vars(self).items():
            if low > getattr(self, other := name.replace("min_", "max_"), low):
                raise UserError(f"{name} ({low:g}) is above {other} ({getattr(self, other):g}).")


def checked(settings: type[Settings], method: str, values: Mapping[str, Any], where: str = "") -> dict[str, Any]:
    """The values, given as text or as numbers, in their settings' types. `where` begins any error's message."""
    try:
        return {name: _checked(settings, method, name, value) for name, value in values.items()}
    except UserError as error:
        raise UserError(f"{where}{error}") from None


def _checked(settings: type[Settings], method: str, name: str, value: Any) -> Any:
    known = {entry.name: entry for entry in fields(settings)}
    if name not in known:
        close = difflib.get_close_matches(name.lower(), known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"Its settings are {', '.join(known)}."
        raise UserError(f"{method} has no setting {name!r}. {hint}")
    (low, high), choices = known[name].metadata["range"], known[name].metadata["choices"]
    kind = int if known[name].type in (int, "int") else float
    if choices:
        if value not in choices:
            raise UserError(f"{name} is one of {', '.join(choices)}, not {value!r}.")
        return value
    try:
        number = parse_number(str(value))
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    if not low <= number <= high or kind(number) != number:
        raise UserError(f"{name} is a {'whole ' * (kind is int)}number from {low} to {high}, not {value}.")
    return kind(number)
