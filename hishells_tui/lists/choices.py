"""What the user says about a list's columns, and what is said back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from hishells_tui.errors import UserError
from hishells_tui.lists.sheet import SPELLINGS, Column, Sheet, unit_named

KINDS = ("wr", "snr", "hii", "shell", "other")
POSITION_ROLES = ("l", "b", "lb", "ra", "dec", "radec")
ROLES = ("name", *POSITION_ROLES, "radius", "diameter", "minor", "distance", "distance_error", "v_lsr", "v_exp")
MOST_NAMED = 10


@dataclass(frozen=True)
class Choices:
    kind: str
    uses: dict[str, str] = field(default_factory=dict)  # role -> "COLUMN", "COLUMN:UNIT", or "" for no column
    equinox: int | None = None
    encoding: str = "utf-8-sig"

    def column(self, role: str, sheet: Sheet) -> Column | None:
        """The column that the user gave this role, in the unit they gave."""
        text = self.uses.get(role)
        if not text:
            return None
        if column := _labelled(text, sheet):
            return column
        label, _, unit = text.rpartition(":")
        if not label or not (column := _labelled(label, sheet)):
            raise UserError(f"there is no column {label or text!r}. The columns are {some(sheet.unique_labels(), 40)}.")
        if not unit_named(unit):
            raise UserError(f"{unit!r} is not a unit. Use one of {', '.join(SPELLINGS)}.")
        return replace(column, stated_unit=unit)


def _labelled(label: str, sheet: Sheet) -> Column | None:
    columns = dict(zip(sheet.unique_labels(), sheet.columns, strict=True))
    return columns.get(label) or next((columns[own] for own in columns if own.lower() == label.lower()), None)


def parse_uses(texts: Iterable[str]) -> dict[str, str]:
    uses = {}
    for text in texts:
        role, equals, column = text.partition("=")
        if not equals or role.strip().lower() not in ROLES:
            raise UserError(f"--use {text!r} is not ROLE=COLUMN. The roles are {', '.join(ROLES)}.")
        uses[role.strip().lower()] = column.strip()
    return uses


@dataclass
class Report:
    """Which column was taken for what, and which rows need a look."""

    taken: list[tuple[str, str, str]] = field(default_factory=list)  # role, columns, how they were read
    notes: list[str] = field(default_factory=list)

    def take(self, role: str, columns: Iterable[Column], how: str = "") -> None:
        self.taken.append((role, ", ".join(dict.fromkeys(column.label for column in columns)), how))

    def note_rows(self, all_names: Iterable[str], chosen: Iterable[object], what: str) -> None:
        if names := list(compress(all_names, chosen)):
            self.notes.append(f"{len(names):,} {'row' if len(names) == 1 else 'rows'} {what}: {some(names)}")


def some(names: Sequence[str], most: int = MOST_NAMED) -> str:
    shown = ", ".join(name[:60] for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
