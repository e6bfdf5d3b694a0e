"""Paths as they are typed at a shell: with quotes, ~, wildcards and completion."""

import glob
import os
import re
import shlex
from pathlib import Path

from hishells_tui.errors import UserError

LAST_WORD = re.compile(r"(?:\\.|[^\s\\])*$")
CUBE_NAME = re.compile(r"\.(fits?|fts|fz)(\.\w+)?$", re.IGNORECASE)


def words(text: str) -> list[str]:
    try:
        return [os.path.expanduser(word) for word in shlex.split(text)]  # noqa: PTH111 (a Path would respell the word)
    except ValueError as error:
        raise UserError(f"{text!r} cannot be read: {str(error).lower()}.") from None


def cubes(text: str) -> list[str]:
    """The files that are meant. A path with spaces needs no quotes if it is the only one."""
    found = []
    for word in [text.strip()] if _exists(text.strip()) else words(text):
        matches = [word] if _exists(word) else sorted(glob.glob(word))  # noqa: PTH207 (the pattern may be absolute)
        if not matches:
            raise UserError(f"There is no file {word}.")
        for match in matches:
            if Path(match).is_dir():
                raise UserError(f"{match} is a folder. For all of its cubes, write {Path(match) / '*.fits'}.")
        found += matches
    if not found:
        raise UserError("Give at least one cube.")
    return list(dict.fromkeys(found))


def completions(text: str) -> list[str]:
    """The folders and cubes that the last word could become; any file if there are none."""
    start = re.sub(r"\\(.)", r"\1", _last_word(text))
    found = sorted(glob.glob(glob.escape(os.path.expanduser(start)) + "*"))  # noqa: PTH111, PTH207
    found = [path + "/" * Path(path).is_dir() for path in found]
    return [path for path in found if path.endswith("/") or CUBE_NAME.search(path)] or found


def completed(text: str) -> str:
    """With the last word as long as its completions agree."""
    if not (found := completions(text)):
        return text
    shared = os.path.commonprefix(found)  # noqa: RUF071 (letter by letter is what is wanted)
    return text.removesuffix(_last_word(text)) + re.sub(r"""([\s'"\\])""", r"\\\1", shared)


def _last_word(text: str) -> str:
    return match[0] if (match := LAST_WORD.search(text)) else ""


def _exists(text: str) -> bool:
    return os.path.exists(text)  # noqa: PTH110 (a Path takes "" for ".", and raises on a name that is too long)
