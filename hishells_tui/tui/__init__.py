"""The terminal app. `app.py` puts its five screens together: review, runs, sky, sql and viewer."""

import gc
import os
import signal
import sys
from contextlib import suppress
from threading import Thread
from typing import Any

from hishells_tui.api import Catalog
from hishells_tui.errors import UserError


def run_app(
    catalog_folder: str | os.PathLike[str],
    ascii: bool | None = None,
    blind: bool = False,
    graphics: bool = False,
    cube: Any = None,
) -> None:
    """Take over the terminal until the user quits. Unless told, ASCII where the locale is not UTF-8.

    With `graphics`, maps are drawn in real pixels. With a `cube` from `open_cube`, the app starts in the viewer.
    """
    if not (sys.stdin.isatty() and sys.stderr.isatty() and sys.stdout.isatty()):
        raise UserError("The app needs a terminal. Over SSH, use `ssh -t`. `hishells --help` lists the other commands.")
    sys.setswitchinterval(0.001)  # a thread that is fetching ahead must not hold up a key
    catalog = Catalog(catalog_folder).blinded() if blind else Catalog(catalog_folder)
    if not cube:
        Thread(target=_make_views, args=(catalog,)).start()
    from hishells_tui.api.viewing import Viewer
    from hishells_tui.tui.app import Hishells  # Textual takes as long to load as the views to make

    gc.freeze()  # a sweep through all that was imported would hold up a key
    app = Hishells(catalog, ascii, cube and Viewer(catalog, cube), graphics)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # even where it was ignored: without its terminal, the app would spin
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: app.exit())
    app.run()
    if app.return_code:
        sys.exit(app.return_code)


def _make_views(catalog: Catalog) -> None:
    with suppress(UserError, OSError):  # the app meets the same error, and shows it
        catalog.prepare_review()
