"""All that is shown of one shell, or of one place on the sky: its facts in words, and the page that `show` prints."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.segment import Segment, Segments

from hishells_tui.catalog.rows import MASSES_TOO_LOW, Row
from hishells_tui.inputs import DETECTION_P, GIVEN_SOURCES, LIKELY_SCORE, RENEW_ADVICE, SIDES, STORED_RULE
from hishells_tui.measure.cutout import Cutout
from hishells_tui.measure.views import Views
from hishells_tui.quantities import as_text, assumptions, remarks
from hishells_tui.render import pictures
from hishells_tui.render.canvas import ALERT, FAINT, MATCH, VERDICT_INKS, Canvas, Fact, Terminal, wrap_facts
from hishells_tui.render.text import angle

WIDTHS = (48, 100)  # the least that is legible, and the most that is worth having
PLOT_HEIGHT = 14

FLAGS = {
    "is_cut": "cut by an edge",
    "near_blanks": "near blanks",
    "near_absorber": "near an absorber",
    "is_opaque": "opaque",
}
PROBE_STATUSES = {
    "near an edge": "It is near an edge of the data.",
    "blank": "It lies in blanks.",
    "outside": "No searched cube contained it when it was probed.",
    "centre outside": "It overlaps a searched cube, but its centre is outside.",
    "velocity outside": "Its listed velocity was not searched. The cubes there cover {searched_min_kms:.0f} to "
    "{searched_max_kms:.0f} km/s.",
    "too large": "It is larger than any shell that the search of its cube can find.",
    "map too small": "Its shell fills so much of the map that the p-value cannot be small.",
    "no controls": "The map has too few control places for a p-value.",
}
PROBE_RESULTS = {
    "detected": "a shell",
    "hint": "only a hint, as chance gives one object in twenty",
    "undecided": "a likely shell, but the map is too small to say",
    "none": "no detection",
    "accepted": "accepted",
    "rejected": "rejected",
}
LIMITS = {
    "expanding": "contrast_limit",
    "stalled": "stalled_contrast_limit",
    "fast (30 to 80 km/s)": "fast_contrast_limit",
}
ORIGINS = {"hand": "added by hand", "probe": "found by a probe"}
# A label, a column, and the words after its value. The first are shown above the details.
MAIN_PHYSICS = (("age", "age_myr", ""), ("missing", "missing_mass_msun", ""), ("swept", "swept_mass_msun", ""))
PHYSICS = (
    ("size", "radius_pc", " in radius"),
    ("height", "height_pc", ""),
    ("wall", "wall_thickness_pc", " thick"),
    ("column", "wall_column_cm2", ", through the wall"),
    ("density", "ambient_density_cm3", ""),
    ("kinetic", "kinetic_energy_erg", ""),
    ("energy", "explosion_energy_erg", ", if one explosion"),
    ("wind", "wind_luminosity_erg_s", ", if a wind"),
)
SHOWN = ("distance_kpc", *(column for _, column, _ in (*MAIN_PHYSICS, *PHYSICS)))


@dataclass(frozen=True)
class Report:
    title: str
    facts: list[Fact]  # the most telling first, since a small panel shows only the top. One without text is left out
    views: Views | None
    why_no_pictures: str
    shell: Row | None = None
    matches: Sequence[Row] = ()
    probe: Row | None = None  # with a probe, `shell` is the row under which its shell was judged, if it was

    @property
    def is_place(self) -> bool:
        return not (self.shell or self.probe)


def shell_report(shell: Row, cutout: Cutout | None, matches: Sequence[Row], history: Sequence[Row]) -> Report:
    """Make the report on a shell of the catalog.

    Parameters
    ----------
    shell
        A row of `shells`.
    cutout
        The gas that was kept around it, if any.
    matches
        Its rows of `matches`.
    history
        The rows of `review_log` that are shown, oldest first, each with a `summary`.
    """
    facts = [*_judgement(shell), *_size(shell), *_fit(shell), *_reviews(history), *_matches(shell, matches)]
    facts += [*_masses(shell), *_faint([*_place(shell), *_as_found(shell), *_physics(shell)])]
    if shell["score"] is not None or shell["verdict"]:  # else the review is blind, and the id ends with its rank
        facts.append(("id", shell["candidate_id"], FAINT))
    views = Views(cutout, shell) if cutout else None
    why_not = "It was moved out of its cut-out, and no cube contains it." if cutout else "No cut-out was kept of it."
    return Report(shell["name"], facts, views if views and views.holds_centre else None, why_not, shell, matches)


def probe_report(probe: Row, cutout: Cutout | None, shell: Row | None, history: Sequence[Row]) -> Report:
    """Do the same for a row of `probes`, whose object is marked as match 1. `shell` is its shell, if it was judged."""
    facts = [*_outcome(probe), *_reviews(history)]
    if probe["candidate_id"]:
        apart = f"{probe['name']}, {probe['separation_arcmin'] / probe['radius_arcmin']:.2f} radii from centre"
        if probe["has_shell"]:
            facts += [("shell", apart, ""), *_measurements(probe)]
        else:
            facts += [("best fit", f"{apart}, radius {angle(probe['radius_arcmin'])}", FAINT)]
    position = f"{probe['object_l_deg']:.3f}° {probe['object_b_deg']:+.3f}°"
    facts += [("object", f"{position}, entry {probe['entry']} of {probe['list']}; marked 1 on maps", "")]
    facts += [("id", probe["probe_id"], FAINT)]
    views = Views(cutout, probe if probe["candidate_id"] else None) if cutout else None
    return Report(probe["object"], facts, views, _status(probe), shell, [probe], probe)


def _status(probe: Row) -> str:
    return PROBE_STATUSES.get(probe["status"], "").format_map(probe)


def _outcome(probe: Row) -> Iterator[Fact]:
    if probe["p_value"] is not None:
        said = f"{PROBE_RESULTS[probe['result']]}: p {probe['p_value']:.2g}, q {probe['q_value']:.2g}"
        yield "probe", said, MATCH * probe["has_shell"]
    yield "caution", _status(probe), ALERT
    if limits := {kind: probe[column] for kind, column in LIMITS.items() if probe[column]}:
        said = ", ".join(f"{kind} {f'{limit:.0%}' if limit < 1 else 'none'}" for kind, limit in limits.items())
        if least_arcmin := probe["limit_min_radius_arcmin"]:
            said += f"; for radii of {angle(least_arcmin)} to {angle(probe['limit_max_radius_arcmin'])}"
            said += " and {limit_min_v_exp_kms:g} to {limit_max_v_exp_kms:g} km/s".format_map(probe)
        yield "limit", f"contrast that is found 9 times in 10: {said}", ""
    if probe["p_value"] is not None:
        yield "band", _listed(probe, searched_min_kms="{:.0f} to", searched_max_kms="{:.0f} km/s").replace(",", ""), ""
    yield "apart", _listed(probe, other_shell="it lies in {}, which its listed velocity rules out"), ""
    yield "model", probe["model_note"] or "", ALERT


def fit_report(shell: Row, cutout: Cutout) -> Report:
    """The report on a fit that is not in the catalog: a candidate with its physics. The title is its conclusion."""
    p_value, is_likely, title = shell["p_value"], (shell["score"] or 0) >= LIKELY_SCORE, shell["name"]
    facts = [("score", _listed(shell, score="{:.3f}"), "")]
    if p_value is not None:
        title, caution = "Stands out from the turbulence", "" if is_likely else "only if you chose the place beforehand"
        if p_value >= DETECTION_P:
            title = "Does not stand out from the turbulence"
            caution = "so the values below may describe nothing"
        if p_value >= DETECTION_P and is_likely:
            title, caution = "A likely shell, but far from the guess", "or the map is too small for its p-value"
        said = f"{p_value:.2g}, the share of control places that do as well"
        facts = [("", caution, ALERT), ("p", said, ""), *facts, ("name", shell["name"], "")]
    return Report(title, [*facts, *_measurements(shell)], Views(cutout, shell), "")


def guess_report(title: str, ring: Row, cutout: Cutout) -> Report:
    """The report on a geometry that has not been measured."""
    facts = [("radius", angle(ring["radius_arcmin"]), ""), ("v exp", f"{ring['v_exp_kms']:.1f} km/s", "")]
    facts += [("mass", "measured when you fit or keep it", FAINT)]
    return Report(title, _centre(ring["l_deg"], ring["b_deg"], ring["v_lsr_kms"]) + facts, Views(cutout, ring), "")


def _centre(l_deg: float, b_deg: float, v_lsr_kms: float) -> list[Fact]:
    return [("l, b", f"{l_deg % 360:.3f}° {b_deg:+.3f}°", ""), ("v LSR", f"{v_lsr_kms:.1f} km/s", "")]


def _measurements(shell: Row) -> list[Fact]:
    return [*_size(shell), *_fit(shell), *_masses(shell), *_faint([*_place(shell), *_physics(shell)])]


def _faint(details: Iterable[Fact]) -> list[Fact]:
    """So that they do not compete with what a verdict needs. Cautions keep their colour."""
    return [(label, text, ink or FAINT) for label, text, ink in details]


def place_report(
    place: Sequence[float], cutout: Cutout | None, fates: Iterable[tuple[str, str, str]], title: str = "Place"
) -> Report:
    """The report on (l, b, v). `fates` holds each run's id, its method and what it made of that place."""
    facts = _centre(*place) + [("run", f"{run_id[:8]} ({method}): {fate}", "") for run_id, method, fate in fates]
    views = Views(cutout) if cutout else None
    return Report(title, facts, views, "The cube has moved or changed since it was searched.")


def _lay_out(report: Report, width: int, terminal: Terminal, brief: bool = False) -> list[Canvas]:
    """The page from the top down. A brief one has only the spectrum and the map."""
    page = [] if brief else [wrap_facts(report.title, report.facts, width, terminal)]
    if not report.views:
        return [*page, wrap_facts("Pictures", [("none", report.why_no_pictures, "")], width, terminal)]
    map_height = ((width - pictures.GAP) // 2 - pictures.SKY_MARGIN) // 2 + 2
    rows = [
        (PLOT_HEIGHT, [pictures.draw_spectrum]),
        (map_height, [pictures.draw_map, pictures.draw_slice]),
        ((width - 6) // 14 + 2, [pictures.draw_channels]),
        (PLOT_HEIGHT - 4, [pictures.draw_profile]),
    ]
    if brief:
        rows = [(map_height, [pictures.draw_map, pictures.draw_spectrum])]
    for height, drawings in rows:
        page.append(Canvas(width, height, terminal))
        pictures.draw_side_by_side(page[-1], pictures.Scene(report.views, report.matches), drawings)
    return page


def print_report(report: Report, ascii: bool | None = None, brief: bool = False) -> None:
    """Print a report as one page. A file or a pipe gets plain ASCII."""
    console = Console(file=sys.stdout)
    terminal = Terminal.of(console, ascii if console.is_terminal else True)
    page = _lay_out(report, min(max(console.width, WIDTHS[0]), WIDTHS[1]), terminal, brief)
    if not console.is_terminal:
        print("\n\n".join(map(str, page)))
        return
    for n, canvas in enumerate(page):
        console.line(n > 0)
        console.print(Segments(segment for line in canvas.lines() for segment in (*line, Segment.line())), crop=False)


def match_summary(match: Row) -> str:
    text = f"{match['object'] or match['entry']} ({match['list']}), chance {match['chance']:.2g}"
    text += f", {match['separation_radii']:.2f} radii from centre"
    if match["object_distance_kpc"]:
        text += f", {match['object_distance_kpc']:.3g} kpc"
    for name in ("distance", "velocity"):
        if (agrees := match[f"{name}_agrees"]) is not None:
            text += f", {name} {'agrees' if agrees else 'differs'}"
    return text


def _judgement(shell: Row) -> Iterator[Fact]:
    if shell["score"] is not None:
        false = "" if shell["expected_false"] is None else f", {shell['expected_false']:.1f} false"
        yield "score", f"{shell['score']:.3f}{false}", ""
    if origin := ORIGINS.get(shell["origin"]):
        p_value = shell["p_value"]
        said = "" if p_value is None else f", p {p_value:.2g}" + ": like turbulence" * (p_value >= DETECTION_P)
        yield "origin", origin + said, ALERT * ((p_value or 0) >= DETECTION_P)
    if shell["verdict"] == "disputed":
        yield "verdict", "disputed", VERDICT_INKS["disputed"]
    yield "conflict", ", ".join((shell["conflicts"] or "").split()), VERDICT_INKS["disputed"]


def _reviews(history: Sequence[Row]) -> Iterator[Fact]:
    for entry in reversed(history):
        said = f"{entry['reviewer']}: {entry['summary']} ({entry['reviewed_at']:%Y-%m-%d})"
        yield "review", said, VERDICT_INKS.get(entry["verdict"], "")


def _size(shell: Row) -> Iterator[Fact]:
    yield "flags", ", ".join(text for flag, text in FLAGS.items() if shell[flag]), ALERT
    yield "radius", as_text(shell, "radius_arcmin"), ""
    yield "v exp", as_text(shell, "v_exp_kms"), ""
    if (source := shell["distance_source"]) is None:
        yield "dist", f"none: {shell['no_distance_reason'] or 'unknown'}", ""
        return
    yield "dist", _quantity(shell, "distance_kpc", f", {source}"), ALERT * bool(shell["distance_is_ambiguous"])
    if shell["distance_disagrees"]:
        sides = " or ".join(filter(None, (as_text(shell, f"distance_{side}_kpc") for side in SIDES)))
        yield "caution", f"its kinematic distance is {sides}; sizes and masses use the object's", ALERT


def _masses(shell: Row) -> Iterator[Fact]:
    for label, *quantity in MAIN_PHYSICS:
        yield label, _quantity(shell, *quantity), ""
    if shell["no_measurement_reason"]:
        yield "masses", f"none. {shell['no_measurement_reason']}", ALERT
    if shell["is_implausible"]:
        yield "caution", "no shell is so large or so old; it may be a piece of a rotating disc", ALERT
    if shell["masses_are_too_low"]:
        yield "caution", MASSES_TOO_LOW, ALERT


def _fit(shell: Row) -> Iterator[Fact]:
    is_weighed = shell["cavity_is_detected"]
    if (shell["contrast"] or 0) < 0:
        brighter = f"{-shell['contrast']:.0%} brighter than around it"
        yield "cavity", f"in the masses' fit, but {brighter}" if is_weighed else f"none: {brighter}", ALERT
    else:
        empty = "{:.0%} fainter, as is other gas nearby" if is_weighed is False else "{:.0%} empty"
        yield "cavity", _listed(shell, contrast=empty, significance="strength {:.1f}"), ""
    yield "ring", _listed(shell, ring_completeness="{:.0%} complete"), ""
    yield "kind", _listed(shell, morphology="{}", caps="caps: {}"), ""


def _matches(shell: Row, matches: Sequence[Row]) -> Iterator[Fact]:
    for number, match in enumerate(matches, 1):
        accepted = (match["list"], match["object"]) == (shell["accepted_list"], shell["accepted_object"])
        yield f"match {number}", match_summary(match) + ", accepted" * accepted, MATCH if accepted else "green"


def _place(shell: Row) -> Iterator[Fact]:
    yield "l, b", f"{shell['l_deg']:.3f}° {shell['b_deg']:+.3f}°", ""
    yield "v LSR", as_text(shell, "v_lsr_kms"), ""
    yield from _distance(shell)
    yield "RA, Dec", _listed(shell, ra_deg="{:.3f}°", dec_deg="{:+.3f}°").replace(",", ""), ""
    yield "shape", _listed(shell, axis_ratio="axis ratio {:.2f}", angle_deg="angle {:.0f}°"), ""


def _as_found(shell: Row) -> Iterator[Fact]:
    if shell["is_corrected"]:
        found = "l {auto_l_deg:.3f}, b {auto_b_deg:.3f}, v {auto_v_lsr_kms:.1f}".format_map(shell)
        speed = _listed(shell, auto_v_exp_kms=", v exp {:.1f}")
        yield "found", f"{found}, radius {angle(shell['auto_radius_arcmin'])}{speed}", ""


def _distance(shell: Row) -> Iterator[Fact]:
    source, rule = shell["distance_source"], shell["distance_rule"]
    if source is None or source in GIVEN_SOURCES:
        return
    if shell["radius_pc"] is None:
        yield "caution", "the distance is not bounded, so there is no size, mass or age", ALERT
    if shell["distance_far_kpc"] is not None:
        far = shell["far_probability"]
        for side in SIDES:
            chance = "" if far is None else f", chance {far if side == 'far' else 1 - far:.0%}"
            yield side, _quantity(shell, f"distance_{side}_kpc", chance), ""
    yield ("curve", f"{rule}; {RENEW_ADVICE}", ALERT) if rule == STORED_RULE else ("curve", rule, "")


def _physics(shell: Row) -> Iterator[Fact]:
    if shell["radius_pc"] and not shell["distance_is_bounded"]:
        yield "caution", "the distance is smaller than its error, so these mean little", ALERT
    for label, *quantity in PHYSICS:
        yield label, _quantity(shell, *quantity), ""
    if shell["dispersion_kms"] is not None:
        taken = ", taken for the speed, since nothing shows expansion" if shell["age_is_limit"] else ""
        yield "gas", f"dispersion {shell['dispersion_kms']:.1f} km/s{taken}", ""
    yield "thin", _quantity(shell, "swept_mass_thin_msun", " swept, if optically thin"), ""
    yield "helium", _quantity(shell, "swept_mass_with_helium_msun", " swept, with it"), ""
    if "probe_id" not in shell:
        yield "model", shell["model_note"] or "", ""
    known = [column for column in SHOWN if shell[column] is not None]
    yield "assumed", " ".join(assumptions(known, [shell])), FAINT


def _quantity(shell: Row, column: str, words: str) -> str:
    text = as_text(shell, column)
    return text and ", ".join([text + words, *(remark.words for remark in remarks(shell, column, SHOWN))])


def _listed(shell: Row, **templates: str) -> str:
    return ", ".join(text.format(shell[column]) for column, text in templates.items() if shell[column] is not None)
