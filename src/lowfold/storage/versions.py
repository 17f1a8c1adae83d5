"""The version of the file's layout, and the migration from version 1.

A change to one class belongs in its own `saved` declaration, and leaves this module alone.
"""

from typing import Any

from lowfold.storage.container import NOT_A_MODEL, Refusal

VERSION = 2

# Version 1 held every attribute under its Python name. These fields served only the fit.
_DROPPED = {
    "bridged_field": {"dimension"},
    "gradient_field": {"converged", "n_iter"},
    "gradient_summary": {"to_standard"},
    "index_model": {
        "converged",
        "dof",
        "evidence",
        "n_iter",
        "n_landmarks",
        "ridge",
        "uncertainty",
    },
}
# A private attribute's key is its old name without the underscore, except for these.
_KEYS = {
    "_fit": "local_linear",
    "_results": "functions",
    "_scale": "target_scale",
    "_space": "whitening",
    "_summary": "gradients",
}


def check(document: Any) -> None:
    """Refuse a document unless it is lowfold's, in a version that this release knows."""
    if not isinstance(document, dict) or document.get("format") != "lowfold":
        raise Refusal(NOT_A_MODEL)
    version = document["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"its version is {version!r}")
    if version > VERSION:
        raise Refusal(
            f"a newer lowfold wrote it, in format version {version}, and this one reads up to "
            f"version {VERSION}. Upgrade lowfold."
        )


def model_of(document: dict[str, Any]) -> Any:
    """The JSON of a checked document's model, in the present version."""
    return _from_version_1(document["model"]) if document["version"] == 1 else document["model"]


def metadata_of(document: dict[str, Any]) -> Any:
    """A checked document's metadata, in the present version. Only a command's has ever changed."""
    metadata = document["metadata"]
    if document["version"] > 1:
        return metadata
    # Two commands nested what is now their record. The old keys stay, for whoever reads them.
    match metadata:
        case {"command": "reduce", "summary": {"classes": dict() | None as sizes} as summary}:
            return summary | {"classes": sizes and list(sizes)} | metadata
        case {"command": "regress", "plan": {"recipe": dict()} as plan}:
            return plan | metadata
    return metadata


def _from_version_1(node: Any) -> Any:
    """The same JSON with each record in the first version of its class, which may upgrade it."""
    match node:
        case {"record": [str(name), dict(fields)]}:
            arguments, fitted = {}, {}
            for field, value in _without_search(name, fields).items():
                if field == field.strip("_"):
                    arguments[field] = _from_version_1(value)
                else:
                    fitted[_KEYS.get(field, field.removeprefix("_"))] = _from_version_1(value)
            return {"record": [name, 1, arguments, fitted]}
        case dict():
            return {kind: _from_version_1(parts) for kind, parts in node.items()}
        case list():
            return [_from_version_1(item) for item in node]
    return node


def _without_search(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that a fitted model needs, some of which sat within a record of the search."""
    fields = {key: value for key, value in fields.items() if key not in _DROPPED.get(name, ())}
    if name == "index_model":
        fields |= fields.pop("smoother")["record"][1]
    if name == "odds_link":
        _, shape = fields.pop("shape")["record"]
        model = _without_search(*shape["model"]["record"])
        fields |= {key: model[key] for key in ("basis", "stretch", "landmarks", "whitening")}
        fields["coordinates"] = shape["coordinates"]
    if name == "task_results":
        _, analysis = fields.pop("analysis")["record"]
        fields["coordinates"] = analysis["coordinates"]
        fields["shared_function"], fields["own_functions"] = analysis["shared"], analysis["own"]
    if name == "BayesianMixtureOfInverses" and "_posterior" in fields:
        _, posterior = fields.pop("_posterior")["record"]
        fields["_bases"], fields["_mixtures"] = posterior["bases"], posterior["mixtures"]
    return fields
