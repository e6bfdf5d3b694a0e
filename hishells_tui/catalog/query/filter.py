"""The one filter on shells that `query`, `xmatch`, `export` and the app share."""

import getpass
import math
import os
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hishells_tui.catalog.schema import as_text
from hishells_tui.errors import UserError
from hishells_tui.inputs import (
    BUILT_IN_LIST,
    OBJECT_KINDS,
    REVIEW_STATES,
    VERDICTS,
    Range,
    parse_longitudes,
    parse_number,
    parse_place_or_name,
    parse_range,
    require_choice,
)

Condition = tuple[str, list[Any]]  # SQL, and its parameters

SORTS = {
    "score": "-score",
    "name": "name",
    "l": "l_deg",
    "b": "b_deg",
    "v": "v_lsr_kms",
    "radius": "radius_arcmin",
    "vexp": "v_exp_kms",
    "distance": "distance_kpc",
    "verdict": "verdict",
    "teach": "(verdict IS NOT NULL)::INTEGER + abs(score - 0.5)",  # unjudged first, where the detector is least sure
    "random": "md5(candidate_id)",  # tells nothing of the score, and is the same every time
}

REVIEWER_VARIABLE = "HISHELLS_REVIEWER"

TELLING_SORTS = ("score", "teach", "verdict")  # refused in blind review


@dataclass(frozen=True)
class ShellFilter:
    """A shell must meet every condition that is set. Ranges include their ends."""

    l_deg: Range | None = None
    b_deg: Range | None = None
    v_lsr_kms: Range | None = None
    near: tuple[float, float, float] | tuple[str, float] | None = None  # l_deg and b_deg, or an object; and arcmin
    score: Range | None = None
    radius_arcmin: Range | None = None
    name: str | None = None  # part of a name, or a whole candidate_id
    run: str | None = None  # the start of a run_id, or a cube's path
    verdicts: tuple[str, ...] = ()
    own_verdicts: tuple[str, ...] = ()  # those that the user gave, as $HISHELLS_REVIEWER or by their login name
    lists: tuple[str, ...] = ()  # holds an object of one of these lists
    kinds: tuple[str, ...] = ()  # holds an object of one of these kinds
    sort: str | None = None  # a key of SORTS, reversed by a leading minus; best first if none
    text: str = field(default="", compare=False)  # as `parse` reads it, if it was typed

    @classmethod
    def parse(cls, text: str) -> "ShellFilter":
        """From one line, such as `l=130:140 v=-100:-60 verdict=none sort=-radius`. A bare word is part of a name."""
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise UserError(f"The filter cannot be read: {str(error).lower()}.") from None
        terms: dict[str, str] = {}
        for word in words:
            if "=" not in word and any(sign in word for sign in "<>:"):
                raise UserError(f"{word!r} is not of the form KEY=VALUE. Write, for instance, score=0.8: or l=130:140.")
            key, value = word.split("=", 1) if "=" in word else ("name", word)
            if key.lower() in terms:
                raise UserError(f"The filter gives {key} twice. Write each once, as KEY=VALUE.")
            terms[key.lower()] = value
        return cls.from_terms(terms)

    @classmethod
    def from_terms(cls, terms: Mapping[str, str]) -> "ShellFilter":
        values = {}
        for key, text in terms.items():
            require_choice(key, TERMS, "a key of the filter")
            if not text.strip():
                raise UserError(f"{key} has no value.")
            attribute, parse = TERMS[key]
            try:
                values[attribute] = parse(text)
            except UserError as error:
                raise UserError(f"{key}: {error}") from None
        return cls(**values, text=" ".join(f"{key}={shlex.quote(text)}" for key, text in terms.items()))

    def __str__(self) -> str:
        return self.text

    def selection(self, run_ids: Iterable[str] = (), physics: bool = True) -> Condition:
        """The `FROM ... WHERE ...` of these shells. `run_ids` are the runs that `run` names.

        Without `physics` it lacks the columns of `with_physics`, and is quicker.
        """
        conditions = [self.place_condition()]
        for column in ("v_lsr_kms", "score", "radius_arcmin"):
            if limits := getattr(self, column):
                conditions.append((f"{column} BETWEEN ? AND ?", [*limits]))
        if self.name:
            conditions.append(("(contains(upper(name), ?) OR candidate_id = ?)", [as_name(self.name), self.name]))
        if self.run:
            conditions.append(("list_has_any(string_split(seen_by, ' '), ?::VARCHAR[])", [list(run_ids)]))
        if self.verdicts:
            states = "[coalesce(verdict, 'none'), CASE WHEN conflicts IS NOT NULL THEN 'conflict' END]"
            conditions.append((f"len(list_intersect(?, {states})) > 0", [list(self.verdicts)]))
        if self.own_verdicts:
            own = "SELECT verdict FROM opinions WHERE candidate_id = shell.candidate_id AND reviewer = lower(?)"
            conditions.append((f"list_contains(?, coalesce(({own}), 'none'))", [[*self.own_verdicts], reviewer_name()]))
        if self.lists or self.kinds:
            objects, parameters = self.object_condition()
            conditions.append((f"candidate_id IN (SELECT candidate_id FROM matches WHERE {objects})", parameters))
        where, parameters = _all_of(conditions)
        view = "all_shells" if "duplicate" in self.verdicts else "shells"
        return f"FROM {view if physics else f'_bare_{view}'} shell WHERE {where}", parameters

    def place_condition(self) -> Condition:
        """On a table with l_deg and b_deg."""
        near = "separation_arcmin(l_deg, b_deg, ?, ?) <= ?"
        if self.near and isinstance(self.near[0], str):
            named = "(SELECT l_deg AS its_l, b_deg AS its_b FROM _objects_named(?) LIMIT 1)"
            near = f"EXISTS (FROM {named} WHERE separation_arcmin(l_deg, b_deg, its_l, its_b) <= ?)"
        tests = {"in_longitudes(l_deg, ?, ?)": self.l_deg, "b_deg BETWEEN ? AND ?": self.b_deg, near: self.near}
        return _all_of([(test, [*values]) for test, values in tests.items() if values])

    def object_condition(self) -> Condition:
        """On a table with list and kind."""
        return object_condition(self.lists, self.kinds)

    def order(self, is_blind: bool = False) -> str:
        """The `ORDER BY`. In blind review it is random by default, and a filter on what is hidden is refused."""
        key = self.sort or ("random" if is_blind else "score")
        if is_blind and set(self.verdicts) - {"duplicate"}:
            raise UserError("In blind review, the verdicts of others are hidden. Use mine= for your own, not verdict=.")
        if is_blind and key.removeprefix("-") in TELLING_SORTS:
            raise UserError(f"In blind review, sort={key} would reveal what is hidden. Choose another order.")
        direction, ties = "DESC" if key.startswith("-") else "ASC", SORTS["random"] if is_blind else "score DESC"
        return f"ORDER BY {SORTS[key.removeprefix('-')]} {direction} NULLS LAST, {ties}, candidate_id"


Filter = ShellFilter | str  # or its one-line form


def parsed(where: Filter) -> ShellFilter:
    if not isinstance(where, str | ShellFilter):
        raise UserError(f"A filter is a line of text, such as 'l=130:140 score=0.8', not {where!r}.")
    return ShellFilter.parse(where) if isinstance(where, str) else where


def reviewer_name(name: str | None = None) -> str:
    """Return the name that signs entries: the one given, else $HISHELLS_REVIEWER, else the login name."""
    if name is None:
        try:
            name = os.environ.get(REVIEWER_VARIABLE) or getpass.getuser()
        except (KeyError, OSError):
            raise UserError(f"Your account has no login name. Set {REVIEWER_VARIABLE} to your name.") from None
    if not isinstance(name, str) or not name.strip():
        raise UserError(f"{name!r} cannot be a reviewer's name. Give your name, or set {REVIEWER_VARIABLE} to it.")
    return unicodedata.normalize("NFC", as_text(name.strip()))


def object_condition(lists: Sequence[str], kinds: Sequence[str]) -> Condition:
    """Choose rows by their list and kind. The built-in list is left out unless it is named."""
    by_list = ("list_contains(?, list)", [list(lists)]) if lists else ("list <> ?", [BUILT_IN_LIST])
    return _all_of([by_list, *[("list_contains(?, kind)", [list(kinds)])] * bool(kinds)])


def _all_of(conditions: list[Condition]) -> Condition:
    return " AND ".join(test for test, _ in conditions) or "true", [v for _, values in conditions for v in values]


def as_name(text: str) -> str:
    """A shell's name as it is stored, from how people type or paste it."""
    return "".join(text.split()).upper().replace("−", "-")


def _cone(text: str) -> tuple[float | str, ...]:
    centre, radius_arcmin = parse_place_or_name(text)
    if radius_arcmin is None:
        raise UserError(f"{text!r} is not of the form L,B,ARCMIN, or another place and ARCMIN.")
    if radius_arcmin <= 0 or (not isinstance(centre, str) and abs(centre[1]) > 90):
        raise UserError(f"{text!r} needs a latitude within ±90 and a radius above zero.")
    return (centre, radius_arcmin) if isinstance(centre, str) else (*centre, radius_arcmin)


def _scores(text: str) -> Range:
    low, high = parse_range(text) if ":" in text else (parse_number(text), math.inf)
    if low > 1 or high < 0:
        raise UserError(f"{text!r} holds no score: scores run from 0 to 1.")
    return low, high


def _choice(text: str, choices: Iterable[str]) -> str:
    if text.strip().lower() not in choices:
        raise UserError(f"{text!r} is not one of {', '.join(choices)}.")
    return text.strip().lower()


# What users type, as a flag or in the one-line form: the attribute that it sets, and how it is read.
TERMS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "l": ("l_deg", parse_longitudes),
    "b": ("b_deg", parse_range),
    "v": ("v_lsr_kms", parse_range),
    "near": ("near", _cone),
    "score": ("score", _scores),
    "radius": ("radius_arcmin", parse_range),
    "name": ("name", as_text),
    "run": ("run", str),
    "verdict": ("verdicts", lambda text: tuple(_choice(part, REVIEW_STATES) for part in text.split(","))),
    "mine": ("own_verdicts", lambda text: tuple(_choice(part, (*VERDICTS, "none")) for part in text.split(","))),
    "list": ("lists", lambda text: tuple(text.split(","))),
    "kind": ("kinds", lambda text: tuple(_choice(part, OBJECT_KINDS) for part in text.split(","))),
    "sort": ("sort", lambda text: "-" * text.startswith("-") + _choice(text.removeprefix("-"), SORTS)),
}
