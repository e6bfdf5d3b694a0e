"""A query's result as plain Python values, for callers that should not wait for Arrow to load."""

from collections.abc import Iterable
from typing import Any

Row = dict[str, Any]


class Rows(list[Row]):
    """A list of dicts that knows its columns even when it is empty."""

    def __init__(self, columns: Iterable[str], values: Iterable[Iterable[Any]] = ()) -> None:
        self.columns: list[str] = []
        for name in columns:
            while name in self.columns:  # a join may give two columns one name
                name += "_1"
            self.columns.append(name)
        super().__init__(dict(zip(self.columns, row, strict=True)) for row in values)
