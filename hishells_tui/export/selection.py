"""What is exported: the filtered shells or probes, what each column means, and where they came from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from hishells_tui import __version__
from hishells_tui.catalog import schema
from hishells_tui.catalog.probes import ProbeFilter
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.filter import ShellFilter
from hishells_tui.catalog.query.shells import selection
from hishells_tui.catalog.rows import MASSES_TOO_LOW
from hishells_tui.errors import UserError
from hishells_tui.export.files import LATEX_FORMATS
from hishells_tui.inputs import ACCEPTING_VERDICTS, LIKELY_SCORE, ROTATION_CURVES, STORED_RULE
from hishells_tui.physics.distances import method_description, rule_description
from hishells_tui.quantities import ASSUMED_COLUMNS, OTHER_GALAXY_KPC, assumptions, with_limit_flags

MATCHES_NAMED = 5  # a large shell holds hundreds of HII regions, and FITS pads every row to the longest
PAPER_FORMATS = (*LATEX_FORMATS, "mrt")
TITLES = {"shells": "Expanding HI shells", "probes": "HI shells around listed objects"}
# The columns of a paper's tables, unless the user chooses. Those of LaTeX fill the width of a page.
PRINTED = ("v_lsr_kms", "radius_arcmin", "v_exp_kms", "distance_kpc", "radius_pc", "swept_mass_msun", "age_myr")
LISTED = (
    *("name", "l_deg", "b_deg", "ra_deg", "dec_deg", "centre_error_arcmin", "v_lsr_kms", "radius_arcmin", "v_exp_kms"),
    *("axis_ratio", "angle_deg", "morphology", "caps", "distance_kpc", "distance_source", "radius_pc"),
    *("missing_mass_msun", "swept_mass_msun", "ambient_density_cm3", "age_myr", "age_law", "kinetic_energy_erg"),
    "explosion_energy_erg",
)
OUTCOME = ("object", "result", "p_value", "q_value", "contrast_limit", "stalled_contrast_limit")
LIMITED = tuple(f"limit_{end}_{name}" for name in ("radius_arcmin", "v_exp_kms") for end in ("min", "max"))
PRINTED_PROBES = (*OUTCOME, *(name for name in PRINTED if name != "radius_arcmin"))
LISTED_PROBES = (*OUTCOME, "fast_contrast_limit", *LIMITED, "object_l_deg", "object_b_deg", *LISTED, "kinematic_kpc")
CONTRAST_LIMITS = (
    "A limit on the contrast is that at which nine in ten shells would be found; 1 is no limit. Each is for a range of "
    "radii within {:.3g} to {:.3g} arcmin, and of speeds within {:.3g} to {:.3g} km/s."
)
CAUTIONS = {  # by the column that flags a row
    "masses_are_too_low": "Masses are too low in {} of these rows: " + MASSES_TOO_LOW,
    "is_implausible": "No shell is as large or as old as {} of these. The column is_implausible marks them.",
}
FOLDERS = re.compile(r"""(?<![^\s"'=(])[/~][^"\n]*/""")  # of an absolute path, which may stand in JSON or a filter
# The SQL, the unit and the description of each. `best` lists a shell's matches, the least likely by chance first.
MATCH_COLUMNS = {
    "match_count": ("inside", "", "How many listed objects lie inside the shell"),
    "match_object": ("best[1].object", "", "The object inside it that is least likely to be there by chance"),
    "match_list": ("best[1].list", "", "That object's list"),
    "match_separation_arcmin": ("best[1].separation_arcmin", "arcmin", "Its angle from the centre"),
    "match_chance": ("best[1].chance", "", "Probability of so close a match by accident"),
    "matches": (
        "array_to_string([each.object || ' (' || each.list || ')' FOR each IN best], '; ')",
        "",
        f"Up to {MATCHES_NAMED} objects inside it and their lists, the least likely by chance first",
    ),
}


@dataclass(frozen=True)
class Selection:
    name: str  # "shells" or "probes"
    shells: pa.Table  # each field's metadata holds its `unit` and `description`
    all_columns: pa.Table  # the same rows, in which a paper's table finds what qualifies the chosen values
    sources: list[str]  # where they came from
    assumptions: list[str]
    cautions: list[str]  # for the user: what was left out, and which values are not what they seem

    @property
    def provenance(self) -> list[str]:
        return [*self.sources, *self.assumptions, *self.cautions]


def select(
    engine: Engine, chosen: ShellFilter | ProbeFilter, limit: int | None, columns: Sequence[str], format: str
) -> Selection:
    """Select the filtered shells with a summary of their matches, or the probed objects.

    Parameters
    ----------
    engine
        Of the catalog.
    chosen, limit
        Which rows, and at most how many. A paper's table takes only some shells, unless the filter names verdicts. A
        printed one leaves out the objects that are outside every cube.
    columns
        Of `probes`, or of `shells` and MATCH_COLUMNS. By default all, or those of a paper's table.
    format
        The key of TABLE_FORMATS in which they will be written.
    """
    engine, is_paper = engine.pinned(), format in PAPER_FORMATS  # so that all the queries are of one moment
    if isinstance(chosen, ProbeFilter):
        view, cautions = "probes", list[str]()
        rows = engine.arrow(*chosen.table_query(engine, searched_only=format in LATEX_FORMATS))[:limit]
        summaries = [f"Probes of {name}: {text}" for name, text in chosen.summaries(engine).items()]
        if is_paper:
            rows = _filled(rows, "result", rows["status"])
            columns = columns or (LISTED_PROBES if format == "mrt" else PRINTED_PROBES)
    else:
        view, summaries = "shells", []
        is_kept, cautions = _for_a_paper(engine, chosen) if is_paper else ("true", [])
        source, parameters = selection(engine, chosen)
        first = "" if limit is None else f"LIMIT {limit:d}"  # with any LIMIT, even NULL, DuckDB uses one thread
        order = chosen.order(bool(engine.blind_for))
        rows = engine.arrow(f"SELECT name, * EXCLUDE (name) {source} AND {is_kept} {order} {first}", parameters)
        if is_paper:
            rows = _filled(rows, "verdict", "unjudged")
            columns = _paper_columns(rows, columns, format)
        if not columns or set(columns) - set(rows.column_names):
            rows = _with_matches(engine, rows, chosen)
    sources = _sources(engine, chosen, limit, rows, is_paper) + summaries
    shown = _described(rows, view, columns)
    if format == "csv" and not columns:
        shown = _with_provenance(shown)
    return Selection(view, shown, rows, sources, _assumptions(rows, shown.column_names), cautions + _cautions(rows))


def _filled(rows: pa.Table, name: str, instead: str | int | pa.ChunkedArray) -> pa.Table:
    """Put something in the place of each NULL of one column."""
    return rows.set_column(rows.column_names.index(name), name, pc.coalesce(rows[name], instead))


def _for_a_paper(engine: Engine, where: ShellFilter) -> tuple[str, list[str]]:
    """Return the SQL condition for the accepted shells and the likely unjudged ones, and a note on the others."""
    if where.verdicts or where.own_verdicts:
        return "true", []
    is_likely = "true" if where.score else f"coalesce(score, 1) >= {LIKELY_SCORE}"
    is_kept = f"coalesce(verdict IN {ACCEPTING_VERDICTS}, {is_likely})"
    source, parameters = selection(engine, where, physics=False)
    others = engine.rows(f"SELECT verdict, count(*) AS n {source} AND NOT {is_kept} GROUP BY 1 ORDER BY 1", parameters)
    words = {None: f"unjudged with a score under {LIKELY_SCORE}", "disputed": "disputed"}
    counts = ", ".join(f"{row['n']:,} {words.get(row['verdict']) or 'judged ' + row['verdict']}" for row in others)
    return is_kept, [f"Left out: {counts}. --verdict or --score chooses others."] * bool(others)


def _paper_columns(shells: pa.Table, columns: Sequence[str], format: str) -> Sequence[str]:
    """Shells that are not all accepted have their verdicts. Those of other galaxies are printed in RA and Dec."""
    if columns:
        are_accepted = {*shells["verdict"].unique().to_pylist()} <= {*ACCEPTING_VERDICTS}
        return columns if are_accepted else [*columns, "verdict"]
    by_hand = ["p_value"] * ("hand" in shells["origin"].unique().to_pylist())
    if format == "mrt":
        return [*LISTED, "score", "verdict", "match_object", "match_chance", *by_hand]
    are_extragalactic = (pc.min(shells["distance_kpc"]).as_py() or 0) >= OTHER_GALAXY_KPC
    place = ("ra_deg", "dec_deg") if are_extragalactic else ("l_deg", "b_deg")
    return ["name", *place, *PRINTED, "verdict", *by_hand]


def _with_matches(engine: Engine, shells: pa.Table, where: ShellFilter) -> pa.Table:
    """Add MATCH_COLUMNS. Joined to the shells in SQL, they would take more memory."""
    objects, parameters = where.object_condition()
    query = f"""
        SELECT candidate_id, {", ".join(f"{sql} AS {name}" for name, (sql, _, _) in MATCH_COLUMNS.items())}
        FROM (
            SELECT candidate_id, count(*) AS inside,
                min(struct_pack(chance, list, entry, object, separation_arcmin), {MATCHES_NAMED}) AS best
            FROM matches WHERE {objects} GROUP BY candidate_id
        )
    """
    summaries = engine.arrow(query, parameters)
    summaries = summaries.take(pc.index_in(shells["candidate_id"], summaries["candidate_id"]))
    for name in MATCH_COLUMNS:
        shells = shells.append_column(name, summaries[name])
    return _filled(shells, "match_count", 0)


def _described(rows: pa.Table, view: str, columns: Sequence[str]) -> pa.Table:
    """Take these columns with the flags of their limits, or all. Each gets its unit and description."""
    if unknown := [name for name in columns if name not in rows.column_names]:
        raise UserError(f"There is no column {unknown[0]!r}. Choose from {', '.join(rows.column_names)}.")
    rows, fields = rows.select(list(dict.fromkeys(with_limit_flags(columns))) or rows.column_names), []
    for field in rows.schema:
        column = schema.describe(view, field.name, "")
        _, unit, description = MATCH_COLUMNS.get(field.name, ("", column.unit, column.description))
        fields.append(field.with_metadata({"unit": unit, "description": description}))
    return rows.cast(pa.schema(fields))


def _assumptions(rows: pa.Table, shown: Sequence[str]) -> list[str]:
    sentences = assumptions(shown, rows.group_by(list(ASSUMED_COLUMNS)).aggregate([]).to_pylist())
    if "contrast_limit" in shown:
        ends = [(pc.min if "_min_" in name else pc.max)(rows[name]).as_py() for name in LIMITED]
        sentences += [] if None in ends else [CONTRAST_LIMITS.format(*ends)]
    return sentences


def _cautions(rows: pa.Table) -> list[str]:
    counts = {text: pc.sum(rows[flag]).as_py() for flag, text in CAUTIONS.items()}
    return [text.format(count) for text, count in counts.items() if count]


def _with_provenance(shells: pa.Table) -> pa.Table:
    """Add each row's rotation curve in full, and what its masses hold, for a format with no place for a header."""
    rules = shells["distance_rule"].combine_chunks().dictionary_encode()
    texts = [rule_description(rule) if rule != "none" else None for rule in rules.dictionary.to_pylist()]
    shells = shells.append_column("rotation_curve", pa.array(texts, pa.string()).take(rules.indices))
    return shells.append_column("masses_are_of", pa.repeat("HI without helium", len(shells)))


def _sources(
    engine: Engine, where: ShellFilter | ProbeFilter, limit: int | None, shells: pa.Table, is_public: bool
) -> list[str]:
    """Say where the rows came from. What is public names files without their folders."""

    def shown(text: object) -> str:
        return FOLDERS.sub("", str(text)) if is_public else str(text)

    run_ids = shells["run_id"].drop_null().unique().to_pylist()
    runs = engine.rows("FROM all_runs WHERE list_contains(?::VARCHAR[], run_id) ORDER BY cube_path, run_id", [run_ids])
    rules = sorted({*shells["distance_rule"].unique().to_pylist()} & {*ROTATION_CURVES, STORED_RULE})
    facts = ("cube_path", "method", "model", "model_hash", "version", "settings", "reading")
    catalog = "" if is_public else f" from {engine.folder.path}"
    sources = [
        f"Written by hishells {__version__} on {datetime.now(UTC):%Y-%m-%d %H:%M} UTC{catalog}",
        f"Filter: {shown(where) or 'none'}" + (f", first {limit}" if limit is not None else ""),
        *(f"Kinematic distances: {rule_description(rule)}" for rule in rules),
        *[f"Method of kinematic distances: {method_description()}"] * (rules != [STORED_RULE]),
    ]
    for run in runs:
        sources.append(f"Run {run['run_id']}: " + ", ".join(f"{key} {shown(run[key])}" for key in facts if run[key]))
    return sources + [f"List {row['list']}: {shown(row['source'])}" for row in engine.rows("FROM lists ORDER BY list")]
