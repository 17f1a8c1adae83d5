"""Build HTML. This is the only place that escapes text, and all text passes through it."""

from html import escape

VOID = {"img", "meta"}


class Markup(str):
    """Text that is already HTML. Any other string is escaped on its way into an element."""


def element(tag: str, /, *children: str, **attributes: str) -> Markup:
    """Make an element. In attributes' names ``class_`` is ``class``, and ``a_b`` is ``a-b``."""
    pairs = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(value)}"'
        for name, value in attributes.items()
    )
    if tag in VOID:
        return Markup(f"<{tag}{pairs}>")
    inside = "".join(
        child if isinstance(child, Markup) else escape(child, quote=False) for child in children
    )
    return Markup(f"<{tag}{pairs}>{inside}</{tag}>\n")
