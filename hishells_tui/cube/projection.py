"""Pixels to Galactic positions and back."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hishells_tui.cube.cards import Cards
from hishells_tui.cube.sphere import ICRS_TO_GALACTIC, Pair, rotate, separation_arcmin, unit_vector, wrap

_WCSLIB = Lock()  # wcslib writes to its structures as it computes


@dataclass(frozen=True)
class Projection:
    """The celestial part of a standard FITS WCS, with pixels counted from zero."""

    code: str  # "CAR", "SIN", ...
    reference_deg: tuple[float, float]
    reference_pixel: tuple[float, float]
    matrix_deg: tuple[float, float, float, float]  # CD1_1, CD1_2, CD2_1, CD2_2
    system: str = "GALACTIC"  # or a RADESYS: "ICRS", "FK5", "FK4"
    equinox: float | None = None
    parameters: tuple[tuple[str, float], ...] = ()  # LONPOLE, LATPOLE and PVi_m

    @classmethod
    def about(cls, l_deg: float, b_deg: float, pixels: int, pixel_arcmin: float) -> "Projection":
        """A square map on Galactic axes that keeps distances and bearings from its centre."""
        middle, side_deg = (pixels - 1) / 2, pixel_arcmin / 60
        return cls("ARC", (l_deg, b_deg), (middle, middle), (-side_deg, 0.0, 0.0, side_deg))

    @property
    def matrix(self) -> np.ndarray:
        return np.reshape(self.matrix_deg, (2, 2))

    @property
    def is_upright_cylinder(self) -> bool:
        """Such maps need no wcslib, which is slow to import and stops 180° from the reference pixel."""
        return self.code in ("CAR", "MER") and self.reference_deg[1] == 0 and not self.parameters

    def to_plane(self, x: ArrayLike, y: ArrayLike) -> Pair:
        """Degrees from the reference point in the plane of projection."""
        dx, dy = np.subtract(x, self.reference_pixel[0]), np.subtract(y, self.reference_pixel[1])
        m = self.matrix_deg
        return m[0] * dx + m[1] * dy, m[2] * dx + m[3] * dy

    def from_plane(self, u: ArrayLike, v: ArrayLike) -> Pair:
        u, v, (a, b, c, d) = np.asarray(u), np.asarray(v), self.matrix_deg
        area = a * d - b * c
        return self.reference_pixel[0] + (d * u - b * v) / area, self.reference_pixel[1] + (a * v - c * u) / area

    def to_galactic(self, x: ArrayLike, y: ArrayLike) -> Pair:
        """NaN for a pixel that is not on the sky."""
        if self.is_upright_cylinder:
            u, v = self.to_plane(x, y)
            lat = v if self.code == "CAR" else np.degrees(np.arctan(np.sinh(np.radians(v).clip(-99, 99))))
            off_sky = np.where(np.abs(lat) > 90 + 1e-6, np.nan, 0)
            lon, lat = self.reference_deg[0] + u + off_sky, lat + off_sky
        else:
            lon, lat = self._through_wcslib("wcs_pix2world", x, y)
        if self.system == "GALACTIC":
            return wrap(lon), lat
        return rotate(_rotation_to_galactic(self.system, self.equinox), lon, lat)

    def to_pixel(self, l_deg: ArrayLike, b_deg: ArrayLike) -> Pair:
        """NaN for a position that the projection cannot show."""
        lon, lat = np.asarray(l_deg, float), np.asarray(b_deg, float)
        if self.system != "GALACTIC":
            lon, lat = rotate(_rotation_to_galactic(self.system, self.equinox).T, lon, lat)
        if self.is_upright_cylinder:
            v = lat if self.code == "CAR" else np.degrees(np.arcsinh(np.tan(np.radians(lat))))
            return self.from_plane((lon - self.reference_deg[0] + 180) % 360 - 180, v)
        x, y = self._through_wcslib("wcs_world2pix", lon, lat)
        # Some projections fold the far side of the sky onto the near one.
        missed = separation_arcmin(lon, lat, *self._through_wcslib("wcs_pix2world", x, y))
        folded = np.where(missed < 0.01, 0, np.nan)
        return x + folded, y + folded

    def _through_wcslib(self, method: str, first: ArrayLike, second: ArrayLike) -> Pair:
        with _WCSLIB:
            first, second = getattr(_wcs(self), method)(*np.broadcast_arrays(first, second), 0)
        return np.asarray(first)[()], np.asarray(second)[()]

    def _pixel_edges(self, x: ArrayLike, y: ArrayLike) -> Pair:
        """Two sides of the pixel at a place, as vectors in arcminutes."""
        x, y, step = np.asarray(x), np.asarray(y), 0.01

        def edge(dx: float, dy: float) -> np.ndarray:
            change = unit_vector(*self.to_galactic(x + dx, y + dy)) - unit_vector(*self.to_galactic(x - dx, y - dy))
            return 60 * np.degrees(change) / (2 * step)

        return edge(step, 0), edge(0, step)

    def pixel_sides_arcmin(self, x: ArrayLike, y: ArrayLike) -> Pair:
        across, up = self._pixel_edges(x, y)
        return np.linalg.norm(across, axis=-1), np.linalg.norm(up, axis=-1)

    def pixel_arcmin(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The side of a square with the pixel's area."""
        return np.sqrt(np.linalg.norm(np.cross(*self._pixel_edges(x, y)), axis=-1))

    def elongation(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The axis ratio that a small circle on the sky has in pixels."""
        width, height = self.pixel_sides_arcmin(x, y)
        half_sum = (width**2 + height**2) / (2 * self.pixel_arcmin(x, y) ** 2 + 1e-30)  # of the ratio and its inverse
        return half_sum + np.sqrt(np.maximum(half_sum**2 - 1, 0))

    def resampled(self, first: tuple[float, float], step: tuple[float, float] = (1, 1)) -> "Projection":
        """The projection whose pixel (0, 0) is this one's `first`, and whose pixels are `step` of these."""
        x, y = (np.subtract(self.reference_pixel, first) / step).tolist()
        return replace(self, reference_pixel=(x, y), matrix_deg=tuple((self.matrix * step).ravel().tolist()))

    def centred(self, x: float, y: float) -> "Projection":
        """The same map, with a cylinder's seam moved to the far side of the sky from a pixel."""
        if not self.is_upright_cylinder:
            return self
        east = float(self.to_plane(x, y)[0])
        column, row = self.from_plane(east, 0)
        longitude = float(wrap(self.reference_deg[0] + east))
        return replace(self, reference_deg=(longitude, 0.0), reference_pixel=(float(column), float(row)))

    def cards(self) -> dict[str, Any]:
        """As CDELT and PC, which more programs read than CD."""
        names = ("GLON", "GLAT") if self.system == "GALACTIC" else ("RA--", "DEC-")
        cards: dict[str, Any] = {}
        for i, row in enumerate(self.matrix.tolist(), 1):
            scale = float(np.copysign(np.hypot(*row), row[i - 1]))
            cards |= {f"CTYPE{i}": f"{names[i - 1]}-{self.code}", f"CUNIT{i}": "deg", f"CDELT{i}": scale}
            cards |= {f"CRVAL{i}": self.reference_deg[i - 1], f"CRPIX{i}": self.reference_pixel[i - 1] + 1}
            if self.matrix_deg[1] or self.matrix_deg[2]:
                cards |= {f"PC{i}_{j}": element / scale for j, element in enumerate(row, 1)}
        if self.system != "GALACTIC":
            cards["RADESYS"] = self.system
        if self.equinox:
            cards["EQUINOX"] = self.equinox
        return cards | dict(self.parameters)

    @classmethod
    def from_cards(cls, cards: Cards) -> "Projection":
        """The inverse of `cards`."""
        value = cards.required
        a, b, c, d = (
            value(f"CDELT{i}") * (value(f"PC{i}_{j}") if cards.text("PC1_1") else i == j)
            for i in (1, 2)
            for j in (1, 2)
        )
        return cls(
            code=cards.text("CTYPE1")[5:],
            reference_deg=(value("CRVAL1"), value("CRVAL2")),
            reference_pixel=(value("CRPIX1") - 1, value("CRPIX2") - 1),
            matrix_deg=(a, b, c, d),
            system=cards.text("RADESYS") or "GALACTIC",
            equinox=cards.number("EQUINOX"),
            parameters=tuple((key, value(key)) for key in cards.values if key.startswith(("PV", "LONPOLE", "LATPOLE"))),
        )


@lru_cache(maxsize=64)
def _wcs(projection: Projection) -> Any:
    from astropy.wcs import WCS

    return WCS(projection.cards(), fix=False)


@cache
def _rotation_to_galactic(system: str, equinox: float | None) -> np.ndarray:
    """FK4's elliptic terms of aberration, a third of an arcsecond, are left out: they are not a rotation."""
    if system == "ICRS" or (system, equinox) == ("FK5", 2000):
        return ICRS_TO_GALACTIC
    from astropy.coordinates import SkyCoord

    frame, epoch = ("fk5", f"J{equinox}") if system == "FK5" else ("fk4noeterms", f"B{equinox}")
    axes = SkyCoord([0, 90, 0], [0, 0, 90], unit="deg", frame=frame, equinox=epoch)
    return axes.galactic.cartesian.xyz.value
