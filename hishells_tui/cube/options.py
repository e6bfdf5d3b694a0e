"""What a user may say about how to read a cube."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hishells_tui.ranges import Range


@dataclass(frozen=True)
class ReadOptions:
    """Each of the first five takes the place of what the header says, or fails to say."""

    beam_arcsec: tuple[float, float] | None = None  # the major and minor FWHM
    frame: str | None = None  # "lsr", "lsrd" or "barycentric"
    unit: str | None = None  # as in BUNIT
    velocity_unit: str | None = None  # "km/s" or "m/s"
    car: str | None = None  # "linear" or "standard"
    weights: str | None = None  # the path of a weight map
    l_deg: Range | None = None  # crosses zero where the first is the greater
    b_deg: Range | None = None
    v_kms: Range | None = None

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "ReadOptions":
        """The inverse of `dataclasses.asdict`, also after a trip through JSON."""
        fields: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}
        return cls(**fields)
