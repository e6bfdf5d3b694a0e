"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Spell out control characters, so that no name, note or path can steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
