"""The reference pages, written from the public names' signatures and numpydoc docstrings."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import lowfold

BIBLIOGRAPHY = Path(__file__).parents[1] / "bibliography.md"
TITLES = {
    "supervised": "Supervised reduction",
    "decomposition": "PCA and its relatives",
    "frechet": "Fréchet regression",
    "spaces": "Spaces",
    "inference": "Inference",
    "variational": "Variational inference and mixed models",
    "model_selection": "Cross-fitting and scores",
    "plot": "Plots",
    "datasets": "Data sets",
    "storage": "Saving",
}
LISTS = {"Parameters", "Attributes", "Returns", "Raises"}


def pages() -> dict[str, str]:
    """The text of each page, by file name."""
    return {f"{package}.md": _with_citations(_page(package)) for package in TITLES}


def anchor(heading: str) -> str:
    """The fragment that links to a heading."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def _page(package: str) -> str:
    module = import_module(f"lowfold.{package}")
    # Names that `lowfold` itself exports come first.
    names = sorted(module.__all__, key=lambda name: (name not in lowfold.__all__, name.lower()))
    public = {name: getattr(module, name) for name in names}
    parts = [
        "<!-- Written from the docstrings by `python docs/build.py reference`. Edit those. -->",
        f"# Reference: {TITLES[package]}",
        " ·\n".join(f"[`{name}`](#{anchor(name)})" for name in names),
    ]
    for name, thing in public.items():
        home = "lowfold" if name in lowfold.__all__ else module.__name__
        if not callable(thing):
            parts += [f"## {name}", _code(f"{home}.{name} = {thing!r}")]
            continue
        parts += [f"## {name}", _code(f"{home}.{name}{_signature(thing)}"), *_sections(thing)]
        if inspect.isclass(thing):
            parts += _members(
                thing, [base for base in thing.__mro__[1:] if base in public.values()]
            )
    return "\n\n".join(parts) + "\n"


def _members(cls: type, bases: list[type]) -> Iterator[str]:
    """The documented methods and properties, less those that a public base already describes."""
    if bases:
        name = bases[0].__name__
        yield f"It has the methods of [`{name}`](#{anchor(name)})."
    found: dict[str, Any] = {}
    for owner in reversed(cls.__mro__):
        if owner.__module__.startswith("lowfold."):
            found |= {name: member for name, member in vars(owner).items() if member.__doc__}
    for name, member in sorted(found.items()):
        # scikit-learn writes the `set_*_request` methods into each subclass.
        if re.fullmatch(r"_.*|set_.*_request", name) or any(hasattr(b, name) for b in bases):
            continue
        if isinstance(member, property | cached_property):
            call = ""
        elif inspect.isroutine(getattr(cls, name)):
            call = _signature(getattr(cls, name))
        else:
            continue
        yield f"### `{cls.__name__}.{name}{call}`"
        yield from _sections(member)


def _signature(thing: Any) -> str:
    """The arguments without annotations, or nothing for a class that users only receive."""
    is_result = dataclasses.is_dataclass(thing) and "\nAttributes\n" in _docstring(thing)
    if is_result or (inspect.isclass(thing) and issubclass(thing, Warning)):
        return ""
    parameters = inspect.signature(thing).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare)).replace("'", '"')


def _code(call: str) -> str:
    return f"```text\n{textwrap.fill(call, 96, subsequent_indent='    ')}\n```"


def _docstring(thing: Any) -> str:
    return inspect.cleandoc(thing.__doc__ or "")


def _sections(thing: Any) -> Iterator[str]:
    summary, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", _docstring(thing), flags=re.MULTILINE)
    yield _prose(summary)
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        yield f"**{title}**"
        if title in LISTS:
            yield "\n".join(map(_item, re.split(r"\n+(?=\S)", body.strip())))
        else:
            yield f"```text\n{body.strip()}\n```" if title == "Examples" else _prose(body)


def _item(entry: str) -> str:
    """One entry of a numpydoc list: `names : type`, and an indented description."""
    head, _, description = entry.partition("\n")
    names, _, kind = head.partition(" : ")
    text = f"- `{names}`" + (f" ({kind})" if kind else "")
    if description:
        text += ":\n" + textwrap.indent(_prose(textwrap.dedent(description)), "  ")
    return text


def _prose(text: str) -> str:
    """Escape the mathematics that Markdown would read as emphasis or HTML, except in code."""
    code_or_symbol = r"(`+).*?\1|^ {4}[^\n]*|(?P<symbol>\*|<(?=\w))"
    return re.sub(
        code_or_symbol,
        lambda match: "\\" * bool(match["symbol"]) + match[0],
        text.strip(),
        flags=re.MULTILINE | re.DOTALL,
    )


def _with_citations(text: str) -> str:
    """Link each "Authors (year)", however it is punctuated, to its entry in the bibliography."""
    entries = re.findall(r"^### (.+) \((\d{4})\)$", BIBLIOGRAPHY.read_text("utf-8"), re.MULTILINE)
    for authors, year in entries:
        first, *others = authors.replace(",", "").split()
        spelled = r",?\s+".join([first, *others])
        names = rf"(?:{spelled}|{first}\s+et\s+al\.)" if others else first
        citation = rf"(?<![\[\w]){names}(?:'s)?,?\s+(?:\({year}\)|\(?{year})"
        text = re.sub(citation, rf"[\g<0>](../bibliography.md#{anchor(f'{authors} {year}')})", text)
    return text
