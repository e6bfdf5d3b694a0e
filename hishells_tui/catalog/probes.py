"""Choose probes, look one up, and sum a list up. schema/7_probes.sql says what a probe is."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hishells_tui.catalog import schema
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.filter import object_condition
from hishells_tui.catalog.rows import Row, Rows
from hishells_tui.errors import UserError
from hishells_tui.inputs import DETECTION_P, LIKELY_SCORE, OBJECT_KINDS, RULED_OUT_KMS, SIDES, as_list, require_choice

ORDER = "ORDER BY p_value NULLS LAST, status = 'outside', list, entry"
DISCOVERY_Q = 0.1  # as in schema/7_probes.sql
NOT_PROBED = {  # each status that has no p-value, in words
    "outside": "outside every cube",
    "centre outside": "overlapping a cube, with the centre outside it",
    "velocity outside": "listed at a velocity that was not searched",
    "too large": "too large for the search",
    "blank": "in blanks",
    "no controls": "with too few control places",
}


@dataclass(frozen=True)
class ProbeFilter:
    """The objects of any of these lists that are of any of these kinds. Where either is empty, all will do."""

    lists: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()

    @classmethod
    def of(cls, lists: str | Iterable[str] = (), kinds: str | Iterable[str] = ()) -> "ProbeFilter":
        """Each may be several names, or text with commas between them."""
        chosen = cls(_names(lists), tuple(kind.lower() for kind in _names(kinds)))
        for kind in chosen.kinds:
            require_choice(kind, OBJECT_KINDS, "a kind of object")
        return chosen

    def __str__(self) -> str:
        terms = {"list": self.lists, "kind": self.kinds}
        return " ".join(f"{key}={','.join(names)}" for key, names in terms.items() if names)

    def condition(self) -> tuple[str, list[Any]]:
        return object_condition(self.lists, self.kinds)

    def query(self, columns: str = "*", searched_only: bool = False) -> tuple[str, list[Any]]:
        """Return the SELECT of their probes, the least likely by chance first, and its parameters."""
        condition, parameters = self.condition()
        condition += " AND status <> 'outside'" * searched_only
        return f"SELECT {columns} FROM probes WHERE {condition} {ORDER}", parameters

    def table_query(self, engine: Engine, searched_only: bool = False) -> tuple[str, list[Any]]:
        """Do the same for a table that leaves the catalog. The shell, after `probe_id`, is blank if it is chance."""
        names = engine.rows("FROM probes LIMIT 0").columns
        of_shell = {"separation_arcmin", *names[names.index("probe_id") + 1 :]} - {"run_id"}
        blanked = ", ".join(f"CASE WHEN has_shell THEN {name} END AS {name}" for name in sorted(of_shell))
        return self.query(f"* REPLACE ({blanked})", searched_only)

    def objects(self, engine: Engine) -> Rows:
        """List the objects to probe. Every distance has an error.

        Of the likely shells that hold an object, `known_radius_arcmin` is the largest radius, and `other_shell` names
        the best that its listed velocity rules out.
        """
        if not (self.lists or self.kinds):
            raise UserError("Say what to probe, with --list NAME or --kind KIND. `hishells lists` shows the lists.")
        engine.folder.require_lists(self.lists)
        condition, parameters = self.condition()
        objects = engine.rows(
            f"""
            WITH chosen AS (
                SELECT * EXCLUDE (original, source)
                    REPLACE (_stated_error_kpc(distance_kpc, distance_error_kpc) AS distance_error_kpc)
                FROM reference_objects WHERE {condition}
            ),
            likely AS (
                SELECT name, score, l_deg, b_deg, v_lsr_kms, radius_arcmin, v_exp_kms FROM _bare_shells
                WHERE coalesce(verdict IN ('shell', 'likely'), score >= {LIKELY_SCORE})
            ),
            around AS (
                SELECT object.list, object.entry, max(radius_arcmin) AS known_radius_arcmin,
                    arg_max(name, coalesce(score, 1))
                        FILTER (abs(object.v_lsr_kms - v_lsr_kms) > v_exp_kms + {RULED_OUT_KMS}) AS other_shell
                FROM _inside('likely', 'chosen') GROUP BY ALL
            )
            FROM chosen LEFT JOIN around USING (list, entry) ORDER BY list, entry
            """,
            parameters,
        )
        if not objects:
            raise UserError(f"No listed object has {self}. `hishells lists add` imports a list.")
        return objects

    def summaries(self, engine: Engine) -> dict[str, str]:
        """Say of each probed list how many of its objects have shells, against how many would by chance."""
        condition, parameters = self.condition()
        rows = engine.rows(
            f"""
            SELECT list, count(p_value) AS probed, count(*) FILTER (p_value < {DETECTION_P}) AS small,
                count(*) FILTER (p_value < {DETECTION_P} AND q_value <= {DISCOVERY_Q}) AS detected,
                histogram(status) AS statuses, list_sort(list_distinct(list(model_note))) AS model_notes,
                [min(limit_min_radius_arcmin), max(limit_max_radius_arcmin)] AS radii,
                [min(limit_min_v_exp_kms), max(limit_max_v_exp_kms)] AS speeds
            FROM _latest_probes WHERE {condition} GROUP BY list ORDER BY list
            """,
            parameters,
        )
        return {row["list"]: _summary(row) for row in rows}

    def remarks(self, engine: Engine, count: int) -> list[str]:
        """Say of the first so many objects where the list and the gas disagree, in velocity or in distance."""
        remarks = []
        for probe in engine.rows(*self.query(searched_only=True), limit=count):
            if probe["other_shell"]:
                remarks.append("{object} lies in {other_shell}, which its listed velocity rules out.".format_map(probe))
            if probe["has_shell"] and probe["distance_disagrees"]:
                sides = " or ".join(f"{kpc:.3g}" for side in SIDES if (kpc := probe[f"distance_{side}_kpc"]))
                remarks.append(
                    f"{probe['object']} is listed at {probe['distance_kpc']:.3g} kpc, but the kinematic distance of "
                    f"its shell is {sides} kpc. Sizes and masses use the listed one."
                )
        return remarks


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    texts = as_list(given)
    return tuple(schema.as_text(name.strip()) for text in texts for name in str(text).split(",") if name.strip())


def _summary(counts: Row) -> str:
    sentences, statuses = ["No object could be probed."], counts["statuses"]
    if probed := counts["probed"]:
        detected, hints, by_chance = counts["detected"], counts["small"] - counts["detected"], DETECTION_P * probed
        sentences = [
            f"{detected:,} of {probed:,} probed have a shell, at a false-discovery rate of {DISCOVERY_Q:.0%}.",
            f"Hints, with only p < {DETECTION_P:g}: {hints:,}; chance alone gives {by_chance:.2f} such values.",
        ]
    if too_small := statuses.get("map too small"):
        sentences.append(f"In a likely shell that fills too much of the map for a small p-value: {too_small:,}.")
    if left := [f"{statuses[status]:,} {said}" for status, said in NOT_PROBED.items() if status in statuses]:
        sentences.append(f"Not probed: {'; '.join(left)}.")
    if counts["radii"][0]:
        limits = "Limits are for radii within {:.3g} to {:.3g} arcmin, and speeds of {:g} to {:g} km/s."
        sentences.append(limits.format(*counts["radii"], *counts["speeds"]))
    return " ".join(sentences + counts["model_notes"])


def probes_named(engine: Engine, name: str) -> Rows:
    """List the probes with this id, or of an object of this name or LIST:NAME, whatever its case and spaces."""
    query = """
        SELECT list(probe_id) AS ids FROM _latest_probes
        WHERE probe_id = $1 OR _folded($1) IN (_folded(listed.name), _folded(list || ':' || listed.name))
    """
    ids = engine.rows(query, [schema.as_text(name.strip())])[0]["ids"]  # most names are of shells, and need no more
    return engine.rows(f"FROM probes WHERE probe_id IN ? {ORDER}", [ids]) if ids else Rows([])


def only_probe(found: Rows, name: str) -> Row:
    """Return the one probe that was found for a name."""
    if not found:
        raise UserError(f"No probed object is called {name!r}. `hishells probe --list NAME` probes a list.")
    if len(found) > 1:
        choices = ", ".join(f"{row['probe_id']} (entry {row['entry']} of {row['list']})" for row in found)
        raise UserError(f"{len(found)} probed objects are called {name}. Give LIST:NAME, or one of {choices}.")
    return found[0]
