"""The files of Stata, SPSS and SAS, with their value labels and declared missing values."""

from collections import Counter
from typing import IO, Any

import pandas as pd

from lowfold.messages import listing
from lowfold.tables.io.columnar import Typed


def read_statistical(kind: str, file: IO[bytes], encoding: str | None) -> Typed:
    """Read a file by pyreadstat's ``read_KIND``. Values that it declares missing become gaps."""
    import pyreadstat

    read, declared = getattr(pyreadstat, f"read_{kind}"), {}
    settings = {"encoding": encoding} if encoding and kind != "por" else {}
    try:
        if kind == "sav":
            _, described = read(file, metadataonly=True, user_missing=True, **settings)
            declared = described.missing_ranges
            file.seek(0)
        frame, described = read(file, **settings)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from None
    # Whole numbers with gaps come as objects.
    frame, replaced, partly = frame.infer_objects(), [], []
    for name, labels in described.variable_value_labels.items():
        codes = pd.Index(frame[name].replace("", None).dropna().unique())
        is_labelled = codes.isin(list(labels))
        if len(codes) and is_labelled.all():
            frame[name] = frame[name].map(_distinct(labels))
            replaced.append(name)
        elif is_labelled.any():
            pairs = (f"{_written(code)} is {labels[code]!r}" for code in sorted(codes[is_labelled]))
            partly.append(f"{name} ({listing(pairs, 3)})")
    missing = [f"{name} ({listing(map(_span, spans))})" for name, spans in declared.items()]
    remarks = {
        "Read the value labels in place of the codes": replaced,
        "Kept the codes where only some values have labels": partly,
        "Read as missing, as the file declares": missing,
    }
    return Typed(frame, notes=[f"{what}: {listing(n, 12)}." for what, n in remarks.items() if n])


def _distinct(labels: dict[Any, str]) -> dict[Any, str]:
    """Keep apart two codes that have one label."""
    counts = Counter(labels.values())
    return {
        code: label if counts[label] == 1 else f"{label} ({_written(code)})"
        for code, label in labels.items()
    }


def _span(ends: dict[str, Any]) -> str:
    return " to ".join(dict.fromkeys([_written(ends["lo"]), _written(ends["hi"])]))


def _written(code: Any) -> str:
    return str(code).removesuffix(".0")
