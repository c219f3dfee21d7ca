"""Users' text and numbers, made safe and readable for a terminal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.text import Text


def plain(text: object, style: str = "") -> "Text":
    """Text that is shown as it is: never markup, and with control characters spelled out."""
    from rich.text import Text

    shown = (c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))
    return Text("".join(shown), style=style)
