"""The flags that say how to read a cube, shared by every command that opens one."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from hishells_tui.cube.options import ReadOptions
from hishells_tui.errors import UserError
from hishells_tui.ranges import Range, parse_longitudes, parse_number, parse_range

LIGHT_KMS = 299792.458


def _beam(text: str) -> tuple[float, float]:
    axes = [parse_number(part) for part in text.replace("x", ",").split(",")]
    if len(axes) > 2 or not 0.1 <= min(axes) <= max(axes) <= 36000:
        raise UserError(f"{text!r} is not a beam. Write its FWHM in arcseconds, as 60 or as 26.1,21.5.")
    return max(axes), min(axes)


def _range_within(limit: float) -> Callable[[str], Range]:
    """An open end becomes the limit, because JSON has no infinity."""

    def parse(text: str) -> Range:
        low, high = (min(max(end, -limit), limit) for end in parse_range(text))
        return low, high

    return parse


def _parsed(flag: str, name: str, parse: Callable[[str], Any], metavar: str, text: str) -> Callable:
    def callback(ctx: click.Context, param: click.Parameter, value: str | None) -> Any:
        try:
            return None if value is None else parse(value)
        except UserError as error:
            raise click.BadParameter(str(error)) from error

    return click.option(flag, name, callback=callback, metavar=metavar, help=text)


def _chosen(flag: str, choices: list[str], text: str) -> Callable:
    return click.option(flag, type=click.Choice(choices, case_sensitive=False), metavar="|".join(choices), help=text)


FLAGS = (
    _parsed("--l", "l_deg", parse_longitudes, "A:B", "Only these longitudes, in degrees; 358:2 crosses zero."),
    _parsed("--b", "b_deg", _range_within(90.0), "A:B", "Only these latitudes, in degrees."),
    _parsed("--v", "v_kms", _range_within(LIGHT_KMS), "A:B", "Only these LSR velocities, in km/s."),
    click.option(
        "--weights",
        type=click.Path(exists=True, dir_okay=False, resolve_path=True),
        help="The survey's weight map: pixels with next to no weight are left out.",
    ),
    _parsed("--beam", "beam_arcsec", _beam, "ARCSEC", "The beam's FWHM, or MAJOR,MINOR, in place of the header's."),
    _chosen("--frame", ["lsr", "lsrd", "barycentric", "heliocentric"], "The frame that the file's velocities are in."),
    _chosen("--unit", ["K", "mK", "Jy/beam", "mJy/beam"], "The unit that the file's brightness is in."),
    _chosen("--velocity-unit", ["km/s", "m/s"], "The unit that the file's velocities are in."),
    _chosen("--car", ["linear", "standard"], "Read a CAR map as a plain grid, or as the FITS standard does."),
)


def read_options(command: Callable) -> Callable:
    """Add the flags to a command, which gets them as one argument, `reading: ReadOptions`."""

    @wraps(command)
    def gathered(*args: Any, **values: Any) -> Any:
        reading = ReadOptions(**{field.name: values.pop(field.name) for field in fields(ReadOptions)})
        return command(*args, reading=reading, **values)

    for flag in reversed(FLAGS):
        gathered = flag(gathered)
    return gathered
