"""Every number that a user may change in a search, and how those changes are read."""

import difflib
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from hishells_tui.errors import UserError
from hishells_tui.ranges import parse_number


def _setting(default: Any, text: str, low: float = 0, high: float = 0, choices: tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"help": text, "range": (low, high), "choices": choices})


@dataclass(frozen=True)
class Settings:
    rotation_curve: str = _setting("paper", "Gives kinematic distances.", choices=("paper", "flat"))


@dataclass(frozen=True)
class MultiscaleSettings(Settings):
    min_radius_px: float = _setting(3.5, "The least radius, in search pixels of about one beam.", 3, 512)
    max_radius_px: float = _setting(96.0, "The greatest radius.", 4, 512)
    min_v_exp_kms: float = _setting(5.0, "The least expansion velocity.", 4, 30)
    max_v_exp_kms: float = _setting(25.0, "The greatest expansion velocity.", 5, 33)
    min_response: float = _setting(4.1, "Peaks of the matched filter above this many σ are fitted.", 3, 100)
    min_score: float = _setting(0.02, "Candidates above this score are kept.", 0, 1)
    pixel_floor: float = _setting(0.5, "Pixel scores above this are stored; 0.5 is a response of 4 σ.", 0.3, 1)
    tile_px: int = _setting(320, "The greatest side of a tile, margins included.", 128, 4096)


@dataclass(frozen=True)
class DaigleSettings(Settings):
    mean_window_deg: float = _setting(2.55, "The side of the window of the mean spectrum.", 0.01, 360)
    threshold: float = _setting(0.8, "The least output of the committee; pixel scores above it are stored.", 0.1, 1)
    positives_kept: float = _setting(0.88, "The share of positive examples that the limits on spectra keep.", 0.1, 1)
    least_radius_pc: float = _setting(3.3, "The least radius of a blob, at its kinematic distance.", 0, 1000)
    min_blob_px: int = _setting(25, "The least size of a blob never falls below this.", 3, 10**6)
    max_blob_px: int = _setting(144, "The least size of a blob never rises above this.", 3, 10**6)
    no_distance_blob_px: int = _setting(72, "The least size of a blob that has no distance.", 3, 10**6)
    max_eccentricity: float = _setting(6.0, "The greatest ratio of the eigenvalues of a blob's axes.", 1, 1000)
    rising_half_axes: int = _setting(4, "Along how many of its four half-axes a blob must brighten outwards.", 0, 4)
    link_channels: int = _setting(2, "Blobs this many channels apart may belong to one candidate.", 1, 12)
    min_score: float = _setting(0.05, "Candidates above this score are kept.", 0, 1)


METHODS: dict[str, type[Settings]] = {"multiscale": MultiscaleSettings, "daigle2003": DaigleSettings}


def make_settings(method: str, file: Path | None = None, overrides: Iterable[str] = ()) -> Any:
    """The method's defaults, changed by a TOML file and then by `name=value` texts."""
    values = {name: _checked(method, name, value, f"{file}: ") for name, value in _read(file, method).items()}
    for text in overrides:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise UserError(f"{text!r} is not of the form NAME=VALUE.")
        values[name] = _checked(method, name, value, "")
    settings = METHODS[method](**values)
    for name, low in vars(settings).items():
        if low > getattr(settings, other := name.replace("min_", "max_"), low):
            raise UserError(f"{name} ({low:g}) is above {other} ({getattr(settings, other):g}).")
    return settings


def _read(file: Path | None, method: str) -> dict[str, Any]:
    """Settings at the top of the file, and in the table named after this method."""
    try:
        table = tomllib.loads(file.read_text("utf-8-sig")) if file else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{file}: not TOML in UTF-8: {error}.") from None
    sections = {name: table.pop(name) for name in METHODS if isinstance(table.get(name), dict)}
    if sections and method not in sections:
        raise UserError(f"{file}: it holds settings for {', '.join(sections)}, but the method is {method}.")
    return table | sections.get(method, {})


def _checked(method: str, name: str, value: Any, where: str) -> Any:
    known = {setting.name: setting for setting in fields(METHODS[method])}
    if name not in known:
        close = difflib.get_close_matches(name.lower(), known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"Its settings are {', '.join(known)}."
        raise UserError(f"{where}{method} has no setting {name!r}. {hint}")
    (low, high), choices = known[name].metadata["range"], known[name].metadata["choices"]
    kind = int if known[name].type is int else float
    if choices:
        if value not in choices:
            raise UserError(f"{where}{name} is one of {', '.join(choices)}, not {value!r}.")
        return value
    try:
        number = parse_number(str(value))
    except UserError as error:
        raise UserError(f"{where}{name}: {error}") from None
    if not low <= number <= high or kind(number) != number:
        raise UserError(f"{where}{name} is a {'whole ' * (kind is int)}number from {low} to {high}, not {value}.")
    return kind(number)
