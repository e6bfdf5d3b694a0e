"""Bar charts in plain text."""

from collections.abc import Sequence


def bar_lines(
    labels: Sequence[str], solid: Sequence[float], faint: Sequence[float], notes: Sequence[str], width: int = 36
) -> list[str]:
    """A bar of # for each value of `solid`, carried on with dots to that of `faint`."""
    scale, label_width = width / (max(*solid, *faint) or 1), max(map(len, labels))
    bars = (("#" * round(a * scale)).ljust(round(b * scale), ".") for a, b in zip(solid, faint, strict=True))
    return [
        f"  {label:>{label_width}} |{bar:<{width}}  {note}"
        for label, bar, note in zip(labels, bars, notes, strict=True)
    ]
