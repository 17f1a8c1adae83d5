"""Column names: tidying them, finding the one a user means, and what they reveal."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from lowfold.messages import listing
from lowfold.tables.messages import TableError

# The role of a column of an AnnData file's obs.
ANNOTATION = "annotation in obs"
ID_NAME = re.compile(
    r"(.* )?(id|uuid|identifier)|id .*|row ?(names?|number)|unnamed (0|\(column 1\))"
)
DATE_NAME = re.compile(
    r"(.* )?(date|datetime|timestamp|dob|birthdate|birthday|datum|fecha)( \d+| ?\(.*\))?|date .*"
)
# These words name measurements too, so they count only if the values could be dates.
MOMENT_NAME = re.compile(
    r".*date|.* (at|on)|(.* )?(dt|day|week|month|time|when|visit|start|end|born|birth|death"
    r"|admission|discharge|created|updated|collected|sampled|recorded|measured|enrolled)( \d+)?"
)
COUNTER_NAME = re.compile(
    r"(.* )?(no|nr|nro|n°|nº|№|#|idx|row|line|obs|observation|record|rec|serial|seq|sequence"
    r"|counter|entry|case|subject|participant|respondent|patient|sample|key)( ?(number|num|#))?"
    r"|index|number|num|s/n"
)
CLOCK_NAME = re.compile(r"t|time|period|(second|minute|hour|day|week|month|quarter)s?")
DURATION_NAME = re.compile(r"(.* )?(duration|elapsed|runtime|latency|dauer|durée|duración)( .*)?")
# What an experiment or a survey sets at even steps, and the units that it is given in.
QUANTITY_NAME = re.compile(
    r"x ?\d*|.*[(\[].+[)\]]|(.* )?((year|yr|jahr|année|annee|año|ano|age|dose|dosage|dosis|conc"
    r"|concentration|temp|temperature|depth|height|altitude|elevation|length|width|distance|dist"
    r"|position|size|weight|mass|volume|speed|velocity|pressure|voltage|current|load|force|angle"
    r"|wavelength|wavenumber|frequency|freq|energy|price|income|amount|level|rate|percent|score"
    r"|duration|time|second|minute|hour|day|week|month|degree)s?\d*"
    r"|mg|kg|ml|nm|mm|cm|km|hz|ms|rpm|ppm|doy)( .*)?"
)


def tidy(text: str) -> str:
    """Remove differences that cannot be seen: padding, odd spaces and accents' encodings."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())


def column_names(header: list[str]) -> list[str]:
    """Tidy a header's cells, and tell blank and repeated ones apart by their position."""
    names = [tidy(cell) for cell in header]
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name or 'unnamed'} (column {position})"
        for position, name in enumerate(names, start=1)
    ]


def role_by_name(name: str) -> str | None:
    """Return "identifier" or "date" if the name says so, as ``patientID`` does."""
    words = _split_words(name)
    if ID_NAME.fullmatch(words):
        return "identifier"
    return "date" if DATE_NAME.fullmatch(words) else None


def may_name_a_moment(name: str) -> bool:
    """Say whether a name, such as ``visit`` or ``created_at``, could be that of a date."""
    return MOMENT_NAME.fullmatch(_split_words(name)) is not None


def may_name_a_counter(name: str) -> bool:
    """Say whether a name, such as ``No.`` or ``case number``, could be that of a row counter."""
    # R gives the name X to a column of row names that it reads back.
    return name == "X" or COUNTER_NAME.fullmatch(_split_words(name)) is not None


def names_a_clock(name: str) -> bool:
    """Say whether a name, such as ``t`` or ``day``, is that of a series' steps."""
    return CLOCK_NAME.fullmatch(_split_words(name)) is not None


def names_a_duration(name: str) -> bool:
    """Say whether a name, such as ``call_duration``, is that of a length of time."""
    return DURATION_NAME.fullmatch(_split_words(name)) is not None


def names_a_quantity(name: str) -> bool:
    """Say whether a name, such as ``dose`` or ``depth (m)``, is that of something measured."""
    words = _split_words(name)
    return "(column " not in words and QUANTITY_NAME.fullmatch(words) is not None


def find_column(wanted: str, names: Sequence[str], *, header: Sequence[str] = ()) -> str:
    """Return the name that `wanted` means, whatever its case and spacing, or suggest one.

    If `names` are only some of a file's columns, give its whole `header` for the error to list.
    """
    if wanted in names:
        return wanted
    if len(matches := _matches(wanted, names)) == 1:
        return matches[0]
    listed = f"The header names {listing(map(repr, header or names), 12)}."
    raise TableError(f"There is no column {wanted!r}. {did_you_mean(wanted, names) or listed}")


def known_columns(wanted: Iterable[str], header: list[str]) -> set[str]:
    """The columns that these names mean, passing over any that a later step will report."""
    names = set()
    for name in wanted:
        with suppress(TableError):
            names.add(find_column(name, header))
    return names


def did_you_mean(wanted: str, names: Sequence[str]) -> str:
    """Suggest the names that are close to `wanted`, or say nothing if none is."""
    key, keys = _words(wanted), {_words(name): name for name in names}
    close = (
        _matches(wanted, names)
        or [keys[match] for match in difflib.get_close_matches(key, keys, cutoff=0.7)]
        or [name for words, name in keys.items() if key and key in words]
    )
    return f"Did you mean {' or '.join(map(repr, close[:3]))}?" if close else ""


def _matches(wanted: str, names: Sequence[str]) -> list[str]:
    key = _words(wanted)
    return [name for name in names if _words(name) == key]


def _split_words(name: str) -> str:
    return _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _words(name: str) -> str:
    return tidy(re.sub(r"[_.:-]", " ", name)).casefold()
