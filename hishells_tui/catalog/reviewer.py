"""What a reviewer can say of a shell, and what a correction measures again.

schema/5_reviews.sql says what the entries come to.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from hishells_tui.catalog import schema
from hishells_tui.catalog.distances import curve_in_force
from hishells_tui.catalog.probes import only_probe, probes_named
from hishells_tui.catalog.query import shells
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.filter import as_name, reviewer_name
from hishells_tui.catalog.review_log import ReviewLog, disagreements
from hishells_tui.catalog.rows import Row, ShellLike, as_dict
from hishells_tui.catalog.storage import cutouts
from hishells_tui.catalog.storage.folder import Folder, token
from hishells_tui.catalog.storage.upkeep import prepare
from hishells_tui.errors import UserError
from hishells_tui.inputs import ACCEPTING_VERDICTS, SIDES, VERDICTS, optional_distance, parse_distance, require_choice
from hishells_tui.quantities import OTHER_GALAXY_KPC

if TYPE_CHECKING:
    from hishells_tui.measure.cutout import Cutout

LONGEST_NOTE = 10_000

# What a reviewer can measure, with limits beyond which a number can only be a slip.
GEOMETRY = {
    "l_deg": (-360, 360),
    "b_deg": (-90, 90),
    "v_lsr_kms": (-10_000, 10_000),
    "radius_arcmin": (0.001, 5400),
    "v_exp_kms": (0.001, 1000),
}
ERRORS = {
    "l_deg": "centre_error_arcmin",
    "b_deg": "centre_error_arcmin",
    "v_lsr_kms": "v_lsr_error_kms",
    "radius_arcmin": "radius_error_arcmin",
    "v_exp_kms": "v_exp_error_kms",
}
OUTLINE = ("axis_ratio", "axis_ratio_error", "angle_deg", "angle_error_deg")
OBJECT_KEYS = ("list", "entry", "object")  # by which a row names a listed object
IDENTITY = ("run_id", "candidate_id", "name", "score")  # a score stays its run's, by which the shell was selected
# What a shell lacks that no run found and nobody has yet judged.
UNJUDGED = dict.fromkeys(("run_id", "score", "judged_ids", "accepted_list", "accepted_object", "is_corrected"))


@dataclass(frozen=True)
class Measurement:
    shell: Row  # the columns of `candidates`
    cutout: "Cutout"
    is_from_cutout: bool = False  # it was made in a stored cut-out, so that its own shows nothing new

    @property
    def new_cutout(self) -> "Cutout | None":
        return None if self.is_from_cutout else self.cutout


class Reviewer:
    """Records entries under one name. `Catalog.reviewer` makes one. Names that differ only in case are one reviewer."""

    def __init__(self, engine: Engine, log: ReviewLog, measure: Callable[[Row], Measurement], name: str | None) -> None:
        self._engine, self._log, self._measure = engine, log, measure
        self.name = reviewer_name(name)

    def record(
        self,
        shell: ShellLike,
        verdict: str | None = None,
        *,
        note: str | None = None,
        correction: Mapping[str, float] | None = None,
        duplicate_of: ShellLike | None = None,
        distance_kpc: float | None = None,
        distance_error_kpc: float | None = None,
        side: str | None = None,
        accept: Row | str | None = None,
        settle: bool = False,
    ) -> Row:
        """Say any of these things of a shell, as one entry that one undo takes back.

        Parameters
        ----------
        shell : str or row
            A name, a candidate_id, or a row of any table that has either.
        verdict : {"shell", "likely", "unsure", "false"}, optional
        note : str, optional
        correction : mapping, optional
            New values for any of l_deg, b_deg, v_lsr_kms, radius_arcmin and v_exp_kms. The shell is then
            measured again.
        duplicate_of : str or row, optional
            The shell that this one repeats.
        distance_kpc, distance_error_kpc : float, optional
            A distance, which outranks any other.
        side : {"near", "far"}, optional
            Which of its two kinematic distances the shell has. It takes the place of a distance given before.
        accept : str or row, optional
            One of the shell's matches, or the name of its object. The shell takes that object's distance.
        settle : bool, optional
            Settle a dispute or conflict: what is given here takes the place of what every reviewer has given so far.

        Returns
        -------
        dict
            What the entry says.
        """
        shell = self._find(shell) if correction or settle else shells.whole_row(self._engine, shell)
        entry = _opinion(verdict, note) | _distance(distance_kpc, distance_error_kpc)
        anchor = cutout = None
        if correction:
            changes = checked_geometry(as_dict(correction))
            self._require_apart(shell, shell | changes)
            corrected, cutout = self._measured_anew(_measurements(shell), changes)
            entry |= {"corrected": _measurements(corrected), "changed": sorted(changes)}
        if side is not None:
            entry |= _side(shell, side, entry, settle)
        if accept is not None:
            entry |= self._accepted(shell, accept)
        if duplicate_of is not None:
            original = self._original(shell, duplicate_of, verdict)
            entry |= {"verdict": "duplicate", "duplicate_of": original["candidate_id"]}
            anchor = self._automatic(original)  # so that it outlives its run, as its duplicate does
        if not entry:
            raise UserError("There is nothing to record. Give a verdict, a note, a correction, a distance or a match.")
        if settle:
            _require_disagreement(shell, entry)
            entry["is_settlement"] = True
        self._append(shell, entry, cutout, anchor)
        return entry

    def add_shell(self, place: Any, verdict: str = "shell", note: str | None = None) -> Row:
        """Add a shell that no run found, and measure it if a searched cube holds it.

        Parameters
        ----------
        place : mapping or fit
            Its l_deg, b_deg, v_lsr_kms, radius_arcmin and v_exp_kms. A result of `Catalog.fit` or `fit_shell` is
            kept as it is, with its errors and any distance that it was given.
        verdict : {"shell", "likely", "unsure", "false"}, optional
        note : str, optional

        Returns
        -------
        dict
            Its row of `shells`.
        """
        fit, place = place, as_dict(place)
        if missing := [name for name in GEOMETRY if name not in place]:
            raise UserError(f"A new shell needs its {', '.join(missing)}.")
        entry, fitted = _opinion(verdict or "shell", note), getattr(fit, "measurement", None)
        geometry = _geometry(fitted.shell) if fitted else checked_geometry(place)
        if known := self._same_shell(geometry):
            raise UserError(f"That is {known['name']} ({known['candidate_id']}). Judge or correct that one instead.")
        if fitted:
            return self._add(fitted.shell, fitted.new_cutout, entry | _distance(*fit.distance or (None, None)))
        return self._add(*self._measured_anew({}, geometry), entry)

    def judge_probe(self, probe: ShellLike, verdict: str, note: str | None = None) -> Row:
        """Give a verdict on the shell of a probed object. Shell or likely puts it in `shells`, matched to the object.

        Where the catalog already has that shell, the verdict goes to it. If other probed objects lie in the same
        shell, it never changes what was said of them: the verdict is then on this object alone.

        Parameters
        ----------
        probe : str or row
            The object's name, a probe_id, or a row of `probes`.
        verdict : {"shell", "likely", "unsure", "false"}
        note : str, optional

        Returns
        -------
        dict
            What the entry says.
        """
        name = probe if isinstance(probe, str) else as_dict(probe).get("probe_id") or ""
        probe = only_probe(probes_named(self._engine, name), name)
        entry = _opinion(verdict or "", note) | {"probed_object": _object_of(probe)}
        if not probe["candidate_id"]:
            raise UserError(f"No fitted shell contains {probe['object']}, so there is no shell to judge.")
        known_id = probe["shell_id"] or (self._same_shell(probe) or {}).get("candidate_id")
        shell = self._find(known_id) if known_id else probe | UNJUDGED
        others = self._engine.rows(
            "FROM probes other WHERE has_shell AND probe_id <> ? AND same_shell(other, ?) ORDER BY p_value",
            [probe["probe_id"], _geometry(probe)],
        )
        owner = (shell["accepted_list"], shell["accepted_object"]) if shell["verdict"] != "false" else (None, None)
        is_own = owner == (probe["list"], probe["object"])
        heir = next((other for other in others if other["result"] == "accepted"), None) if is_own else None
        if verdict in ACCEPTING_VERDICTS and (is_own or not any(owner)):
            entry |= _matched_with(probe)
        elif heir or (not is_own and (others or any(owner))):
            entry["object_verdict"] = entry.pop("verdict")
            entry |= _matched_with(heir) if heir else {}
        self._append(shell, entry, None if known_id else shells.cutout(self._engine, probe["probe_id"]))
        return entry | {"candidate_id": shell["candidate_id"]}

    def keep_fit(
        self,
        fitted: Measurement,
        shell: Row | None = None,
        verdict: str | None = None,
        distance_kpc: float | None = None,
        distance_error_kpc: float | None = None,
    ) -> Row:
        """Keep what `hishells fit` gave, and return its row of `shells`.

        It corrects the shell that it started from, or else any that it is the same as. Otherwise it is added.
        """
        entry = _opinion(verdict, None) | _distance(distance_kpc, distance_error_kpc)
        if not (known := shell or self._same_shell(fitted.shell)):
            return self._add(fitted.shell, fitted.new_cutout, {"verdict": "shell"} | entry)
        shell = self._find(known)
        self._require_apart(shell, fitted.shell)
        entry["corrected"] = _measurements(fitted.shell | {name: shell[name] for name in IDENTITY})
        entry["changed"] = sorted(name for name in GEOMETRY if fitted.shell[name] != shell[name])
        self._append(shell, entry, fitted.new_cutout)
        return shells.find(self._engine, shell["candidate_id"])

    def undo(self, shell: ShellLike | None = None) -> Row:
        """Take back this reviewer's latest entry.

        Parameters
        ----------
        shell : str or row, optional
            The shell that it is on, or a row of `probes`. By default, any.

        Returns
        -------
        dict
            The entry, as a row of `review_log`.
        """
        probed_object = None
        if hasattr(shell, "keys") and (probe := as_dict(shell)).get("shell_id") and "probe_id" in probe:
            probed_object, shell = _object_of(probe), probe["shell_id"]
        shell = None if shell is None else self._find(shell)
        entries = self._log.standing(self.name)
        if shell:
            entries = [entry for entry in entries if entry["candidate_id"] in _candidate_ids(shell)]
        if probed_object:
            entries = [entry for entry in entries if entry.get("probed_object") in (None, probed_object)]
        if not entries:
            raise UserError(f"{self.name} has nothing to undo{' on ' + shell['name'] if shell else ''}.")
        self._log.append(self.name, {"retracts": entries[-1]["review_id"]})
        row: Row = dict.fromkeys(schema.sql_types("stored_reviews")) | entries[-1]
        with suppress(TypeError, ValueError):  # a line that was edited by hand
            row["reviewed_at"] = datetime.fromisoformat(row["reviewed_at"])
        return row | {"is_retracted": False}

    def _find(self, shell: ShellLike) -> Row:
        return shells.find(self._engine, shell, physics=False)

    def _measured_anew(self, shell: Row, values: Mapping[str, Any]) -> tuple[Row, "Cutout | None"]:
        """Return a shell with these values and all that follows from them, and its new cut-out if it has one.

        Where there is no gas to measure it in, it keeps none of its measurements, and `no_measurement_reason` says why.
        """
        placed = with_geometry(shell, values)
        given = {name: placed.get(name) for name in (*IDENTITY, *GEOMETRY, *ERRORS.values(), *OUTLINE)}
        try:
            measurement = self._measure(placed)
            measured, cutout = measurement.shell, measurement.new_cutout
        except UserError as error:
            measured, cutout = {"no_measurement_reason": str(error)}, None
        kept = {"v_exp_is_limit": placed.get("v_exp_is_limit")}
        return kept | measured | given | _located(self._engine.folder, placed), cutout

    def _append(self, shell: Row, entry: Row, cutout: "Cutout | None", anchor: Row | None = None) -> None:
        candidate_id, folder = shell["candidate_id"], self._engine.folder
        if cutout:
            prepare(folder)
            cutouts.keep(folder, candidate_id, [{"candidate_id": candidate_id, **cutout.pack()}])
        self._log.append(self.name, {"shell": self._automatic(shell), **entry}, _candidate_ids(shell), anchor)

    def _add(self, measured: Row, cutout: "Cutout | None", entry: Row) -> Row:
        from hishells_tui.physics.distances import shell_names

        candidate_id = f"added{token()[:8]}"
        place = [measured[name] for name in ("l_deg", "b_deg", "v_lsr_kms")]
        galaxies = "FROM stored_run_distances given WHERE _is_within(?, ?, ?, given) AND distance_kpc >= ?"
        is_extragalactic = bool(self._engine.rows(galaxies, [*place, OTHER_GALAXY_KPC]))
        [name] = shell_names(place[:1], place[1:2], place[2:], is_extragalactic)
        self._append(measured | UNJUDGED | {"candidate_id": candidate_id, "name": name}, entry, cutout)
        return shells.find(self._engine, candidate_id)

    def _same_shell(self, place: Row) -> Row | None:
        query = "SELECT name, candidate_id FROM _bare_all_shells s WHERE same_shell(s, ?)"
        return next(iter(self._engine.rows(f"{query} ORDER BY score DESC, candidate_id", [_geometry(place)])), None)

    def _require_apart(self, shell: Row, corrected: Row) -> None:
        """Refuse a correction that moves a shell on to another."""
        query = """
            SELECT name, candidate_id FROM _bare_shells other
            WHERE candidate_id <> ? AND same_shell(other, ?) AND NOT same_shell(other, ?)
        """
        for other in self._engine.rows(query, [shell["candidate_id"], _geometry(corrected), _geometry(shell)]):
            raise UserError(
                f"That would make {shell['name']} the same shell as {other['name']} ({other['candidate_id']}). "
                "If they are one, mark either as a duplicate of the other."
            )

    def _automatic(self, shell: Row) -> Row:
        """Return a shell's measurements as its run made them."""
        if shell["is_corrected"] or shell["score"] is None:
            # As a struct, a row keeps what blind review hides.
            for rows in ("SELECT automatic FROM _judged", "SELECT automatic FROM candidates automatic"):
                for row in self._engine.rows(f"{rows} WHERE automatic.candidate_id = ?", [shell["candidate_id"]]):
                    return _measurements(row["automatic"])
        return _measurements(shell)

    def _original(self, shell: Row, duplicate_of: ShellLike, verdict: str | None) -> Row:
        original = self._find(duplicate_of)
        if verdict:
            raise UserError("A duplicate takes no verdict of its own. Give the verdict to the shell that it repeats.")
        if original["candidate_id"] == shell["candidate_id"]:
            raise UserError(f"{shell['name']} cannot be a duplicate of itself.")
        if original["verdict"] == "duplicate":
            raise UserError(
                f"{original['name']} is itself a duplicate, of {original['duplicate_of']}. Name that one, or undo it."
            )
        return original

    def _accepted(self, shell: Row, match: Row | str) -> Row:
        """Return the fields of an entry that accept one of a shell's matches, given as a row or as [LIST:]OBJECT."""
        matches = shells.matches_at(self._engine, shell, built_in=True)
        inside: list[Row] = [row | {"object": row["object"] or f"entry {row['entry']}"} for row in matches]
        if isinstance(match, str):
            found = [row for row in inside if as_name(match) in (as_name(row["object"]), as_name(_object_of(row)))]
        else:
            keys = {(key, value) for key, value in as_dict(match).items() if key in OBJECT_KEYS and value is not None}
            found = [row for row in inside if keys and keys <= row.items()]
        choices = dict.fromkeys(map(_object_of, found or inside))
        if not found or len(choices) > 1:
            given = repr(match) if isinstance(match, str) else "That row"
            fault = "could be several" if found else "is none"
            remedy = f"Choose from {', '.join(choices)}." if choices else "It has none."
            raise UserError(f"{given} {fault} of the matches of {shell['name']}. {remedy}")
        return _acceptance(found[0], found[0]["object_distance_kpc"], found[0]["object_distance_error_kpc"])


def _object_of(row: Row) -> str:
    """Return the object of a match or a probe as LIST:OBJECT."""
    return f"{row['list']}:{row['object']}"


def _acceptance(row: Row, kpc: float | None, error_kpc: float | None) -> Row:
    distance = {"accepted_distance_kpc": kpc, "accepted_distance_error_kpc": error_kpc}
    return {"accepted_list": row["list"], "accepted_object": row["object"], **distance}


def _matched_with(probe: Row) -> Row:
    """Return the fields of an entry that accept a probed object as its shell's match."""
    if probe["distance_source"] != "match":
        return _acceptance(probe, None, None)
    error_kpc = None if probe["distance_error_is_assumed"] else probe["distance_error_kpc"]
    return _acceptance(probe, probe["distance_kpc"], error_kpc)


def _require_disagreement(shell: Row, entry: Row) -> None:
    """Refuse a settlement that settles nothing. One that was made before may be made again."""
    stated, open_fields = {*entry, *entry.get("changed", ())}, disagreements(shell)
    if "distance_side" in entry:  # a side and a distance are one field
        stated.add("distance_kpc")
    if open_fields and stated.isdisjoint(open_fields):
        raise UserError(f"To settle {shell['name']}, give what its reviewers disagree on: {', '.join(open_fields)}.")
    if not open_fields and not shell["settled_by"]:
        raise UserError(f"{shell['name']} has no dispute or conflict to settle.")


def _candidate_ids(shell: Row) -> list[str]:
    return [shell["candidate_id"], *(shell["judged_ids"] or "").split()]


def _geometry(shell: Row) -> Row:
    return {name: shell.get(name) for name in GEOMETRY}


def _measurements(shell: Row) -> Row:
    """Return a shell's candidate columns, less those without a value."""
    values = ((name, shell.get(name)) for name in schema.statements()["stored_candidates"].columns)
    return {name: value for name, value in values if value is not None and value == value}


def _opinion(verdict: str | None, note: str | None) -> dict[str, Any]:
    if verdict is not None:
        require_choice(verdict, VERDICTS, "a verdict")
    if note is not None and not isinstance(note, str):
        raise UserError(f"A note is text, not {note!r}.")
    if note and len(note) > LONGEST_NOTE:
        raise UserError(f"The note has {len(note):,} characters. Keep it to {LONGEST_NOTE:,}.")
    return {name: schema.as_text(text) for name, text in (("verdict", verdict), ("note", note)) if text}


def _distance(kpc: float | None, error_kpc: float | None) -> Row:
    distance = optional_distance(kpc, error_kpc)
    return {"distance_kpc": distance[0], "distance_error_kpc": distance[1]} if distance else {}


def _side(shell: Row, side: str, entry: Row, settles: bool) -> Row:
    """Return the field of an entry that chooses one of a shell's two kinematic distances."""
    require_choice(side, SIDES, "a side")
    if "distance_kpc" in entry:
        raise UserError("Give either a distance or near or far, not both.")
    if entry.get("corrected", shell).get("distance_far_kpc") is None:
        has = "no kinematic distance" if shell["distance_near_kpc"] is None else "only one kinematic distance"
        raise UserError(f"{shell['name']} has {has}, so there is no side to choose. Give a distance in kpc instead.")
    if shell["distance_source"] in ("match", "run") and not settles:
        raise UserError(
            f"{shell['name']} has the distance of its {shell['distance_source']}, which overrides near or far. "
            "Take that back first, or give a distance in kpc."
        )
    return {"distance_side": side}


def distance_arguments(text: str) -> Row:
    """Turn `near`, `far`, `KPC` or `KPC,ERROR` into the arguments of `Reviewer.record`."""
    if (side := text.strip().lower()) in SIDES:
        return {"side": side}
    return _distance(*parse_distance(text))


def checked_geometry(values: Mapping[str, Any]) -> dict[str, float]:
    """Return any columns of GEOMETRY as numbers, with the longitude from 0 to 360."""
    numbers = {}
    for name, value in values.items():
        require_choice(name, GEOMETRY, "a value that can be corrected")
        try:
            number, (low, high) = float(value), GEOMETRY[name]
        except (TypeError, ValueError):
            raise UserError(f"{name} must be a plain number, not {value!r}.") from None
        if not low <= number <= high:
            raise UserError(f"{name} cannot be {number:g}: it must be from {low} to {high}.")
        numbers[name] = number % 360 % 360 if name == "l_deg" else number
    return numbers


def with_geometry(shell: Row, values: Mapping[str, Any]) -> Row:
    """Return a shell with values that were given by hand, and so have no errors.

    A speed says that it expands. Its p-value is to be measured anew, and becomes the `least_p_value`. Moved off its
    ring, it has none, and is round.
    """
    from hishells_tui.cube.sky import separation_arcmin

    values = checked_geometry(values)
    moved: Row = shell | values | {ERRORS[name]: None for name in values}
    if values and shell.get("p_value"):
        moved |= {"p_value": None, "least_p_value": shell["p_value"]}
    if "v_exp_kms" in values:
        moved |= {"v_exp_is_limit": False, "morphology": None}
    if shell.get("radius_arcmin"):
        apart_arcmin = separation_arcmin(shell["l_deg"], shell["b_deg"], moved["l_deg"], moved["b_deg"])
        moved |= dict.fromkeys((*OUTLINE, "least_p_value") if apart_arcmin > shell["radius_arcmin"] else ())
    return moved


def _located(folder: Folder, shell: Row) -> Row:
    """Return the equatorial position and the kinematic distances of a shell's centre."""
    from hishells_tui.cube.sky import galactic_to_icrs
    from hishells_tui.physics.distances import kinematic_distances

    l_deg, b_deg = shell["l_deg"], shell["b_deg"]
    ra_deg, dec_deg = map(float, galactic_to_icrs(l_deg, b_deg))
    distances = kinematic_distances(l_deg, b_deg, shell["v_lsr_kms"], curve_in_force(folder))
    return {"ra_deg": ra_deg, "dec_deg": dec_deg} | {name: value.item() for name, value in distances.items()}
