"""``lowfold pca --space``: the modes of variation of distributions, matrices or shapes."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold import plot
from lowfold.cli.arguments import MODEL, REPORT, Options
from lowfold.cli.commands.pca.object_rows import Objects, read_new_objects, read_objects
from lowfold.cli.commands.pca.report import UNSTEADY_DEGREES
from lowfold.cli.dependence import describe, settle, summarise
from lowfold.cli.inputs import Summary, numbered
from lowfold.cli.objects.figures import objects_figure
from lowfold.cli.objects.points import columns_of_points, make_space, space_name
from lowfold.cli.outcome import Chart, Outcome, prepare_folder
from lowfold.cli.saved import Layout, PCARecord
from lowfold.cli.source import Source
from lowfold.cli.streaming import open_stream
from lowfold.decomposition import PCA, check_components, nuisance_dependence
from lowfold.frechet import InCoordinates, SpaceCoordinates
from lowfold.messages import listing
from lowfold.report import Excerpt, Section, number
from lowfold.spaces import EmbeddedSpace, GraphLaplacian, Grassmann, KendallShape, Wasserstein
from lowfold.tables.messages import counted

OUTPUTS = ("scores.csv", "modes.csv", "components.csv", MODEL, REPORT)
# An object's coordinates move together by construction, so chance gives no count of components.
SHARE = 0.9
NULL_SHARE = 1e-12  # what rounding leaves of a variance of zero
DRAWN_MODES, WRITTEN_MODES, DESCRIBED_ENTRIES = 3, 10, 3
STEPS = (-2, -1, 0, 1, 2)


def run(options: Options, source: Source) -> Outcome:
    """Take the objects to coordinates at their mean, and find those coordinates' components."""
    if options.sparse or options.nonzero or options.missing == "keep":
        raise ValueError(
            "Objects get plain components, from whole objects. Leave out --sparse, --nonzero and "
            "--missing keep."
        )
    source, _ = open_stream(source, "--space")
    name = space_name(options)
    space = make_space(name, options)
    data = read_objects(options, source, space)
    if (edges := data.layout["edges"]) and not options.bounds:
        # A mode goes beyond the data, but no histogram goes beyond its edges.
        space.set_params(bounds=(edges[0], edges[-1]))
    prepare_folder(options, OUTPUTS)
    model = _fit(data.points, space, options.components)
    coordinates, pca = model.coordinates_.transform(data.points), model.estimator_
    scores, rows = pca.transform(coordinates), data.rows
    dependence = settle(options, rows.table, rows.design, pd.DataFrame(scores))
    if not (options.groups or options.time):
        dependence = nuisance_dependence(dependence)
    check = check_components(pca, coordinates, dependence.groups if dependence else None)
    modes = _modes_table(model, data.layout)
    summary = {
        "method": "plain",
        "space": name,
        "is_curved": not isinstance(space, EmbeddedSpace),
        "label": rows.label_name,
        "dependence": summarise(dependence, options),
        "objects": len(scores),
        "components": pca.n_components_,
        "components_given": options.components != "auto",
        "explained": pca.explained_variance_ratio_,
        "held_out_explained": check and check.explained,
        "uncertainty_degrees": check and check.degrees,
    }
    components = pd.DataFrame(
        {
            "component": np.arange(1, pca.n_components_ + 1),
            "variance": pca.explained_variance_,
            "share": summary["explained"],
            "cumulative_share": np.cumsum(summary["explained"]),
            "uncertainty_degrees": check.degrees if check else np.nan,
        }
    )
    lead, certainty = _lead(summary, _described(model, modes, data.layout)), _certainty(summary)
    return Outcome(
        title="Modes of variation",
        headline=_headline(summary),
        summary=summary,
        account=data.account,
        findings=[f"{_headline(summary)}.", *lead],
        certainty=certainty,
        lead=lead,
        sections=[
            Section("The modes", [_mode_chart(model, k, data.layout) for k in _drawn(summary)]),
            Section("The objects", [_scores_chart(data, scores)]),
            Section("How sure it is", [Excerpt(components, "The components."), *certainty]),
        ],
        tables={
            "scores.csv": rows.beside(numbered("component", scores.T)),
            "modes.csv": modes,
            "components.csv": components,
        },
        model=model,
        record=data.record,
    )


def apply(model: InCoordinates, record: PCARecord, options: Options, source: Source) -> Outcome:
    """Score the objects of a new file."""
    source, _ = open_stream(source, "a model of objects")
    data = read_new_objects(options, source, model.coordinates_.space_, record)
    scores = model.transform(data.points)
    headline = f"Scored {counted(len(scores), 'object')} on {counted(scores.shape[1], 'component')}"
    return Outcome(
        title="Modes of variation of new objects",
        headline=headline,
        summary={"components": scores.shape[1], "objects": len(scores)},
        account=data.account,
        findings=[f"{headline}."],
        certainty=["The scores use the mean and the components of the original file."],
        tables={"scores.csv": data.rows.beside(numbered("component", scores.T))},
        charts=[_scores_chart(data, scores)],
    )


def _fit(points: np.ndarray, space: Any, wanted: int | str) -> InCoordinates:
    if len(points) < 3:
        raise ValueError(f"At least 3 objects are needed, but {len(points)} can be used.")
    if (points == points[0]).all():
        raise ValueError("Every object is the same, so nothing varies. Check --response.")
    # Shares, directions and shapes vary in fewer directions than they have coordinates.
    coordinates = SpaceCoordinates(space).fit_transform(points)
    shares = PCA(None).fit(coordinates).explained_variance_ratio_
    rank = int(np.sum(shares > NULL_SHARE))
    if wanted == "auto":
        wanted = min(int(np.searchsorted(shares.cumsum(), SHARE)) + 1, WRITTEN_MODES)
    elif int(wanted) > rank:
        raise ValueError(
            f"--components is {wanted}, but the objects vary in only {counted(rank, 'direction')}. "
            f"Ask for at most {rank}."
        )
    return InCoordinates(PCA(wanted), space).fit(points)


def _modes_table(model: InCoordinates, layout: Layout) -> pd.DataFrame:
    coordinates, count = model.coordinates_, min(model.estimator_.n_components_, WRITTEN_MODES)
    points = np.concatenate([coordinates.modes(model.estimator_, k, STEPS) for k in range(count)])
    table = columns_of_points(coordinates.space_, points, layout)
    keys = pd.MultiIndex.from_product(
        [range(1, count + 1), STEPS], names=["component", "score_sds"]
    )
    table = table.rename(columns=lambda name: name.removeprefix("predicted_"))
    return pd.concat([keys.to_frame(index=False), table], axis=1)


def _drawn(summary: Summary) -> range:
    return range(min(summary["components"], DRAWN_MODES))


def _headline(summary: Summary) -> str:
    count, held_out = summary["components"], summary["held_out_explained"]
    share = f"explain{'s' * (count == 1)} {summary['explained'].sum():.1%} of the variance"
    checked = "" if held_out is None else f"; {held_out:.1%} in held-out objects"
    return f"{counted(count, 'component')} {share}{checked}"


def _described(model: InCoordinates, modes: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The entries that tell the modes apart, each once, under the names that the figures use."""
    space, entries = model.coordinates_.space_, modes.iloc[:, 2:]
    if isinstance(space, Wasserstein) and (layout["form"] == "samples" or layout["edges"]):
        return entries[["mean", "sd"]]
    if layout["form"] != "array" or space.point_ndim < 2 or isinstance(space, Grassmann):
        return entries
    shape = model.coordinates_.mean_.shape
    if isinstance(space, KendallShape):
        names = [f"{'xyz'[j]} of landmark {i + 1}" for i, j in np.ndindex(shape)]
        return entries.set_axis(names, axis=1)
    is_network, nodes = isinstance(space, GraphLaplacian), layout["nodes"] or range(1, shape[0] + 1)
    rows, columns = np.tril_indices(shape[0], -is_network)
    values = entries.to_numpy().reshape(-1, *shape)[:, rows, columns]
    noun = "edge" if is_network else "entry"
    names = [f"{noun} ({nodes[i]}, {nodes[j]})" for i, j in zip(rows, columns, strict=True)]
    return pd.DataFrame(np.abs(values) if is_network else values, columns=names)


def _lead(summary: Summary, entries: pd.DataFrame) -> list[str]:
    lines = ["From one standard deviation below the mean to one above, the largest changes are:"]
    for k in _drawn(summary):
        own = entries.iloc[len(STEPS) * k :]
        low, high = own.iloc[STEPS.index(-1)], own.iloc[STEPS.index(1)]
        changes = (high - low).abs()
        # A whole symmetric matrix in columns has each change twice.
        names = changes[changes > 0].drop_duplicates().nlargest(DESCRIBED_ENTRIES).index
        moves = "; ".join(
            f"{name} from {number(low[name])} to {number(high[name])}" for name in names
        )
        lines.append(f"  Component {k + 1} ({summary['explained'][k]:.0%}): {moves}.")
    return lines


def _certainty(summary: Summary) -> list[str]:
    lines = describe(summary["dependence"])
    if not summary["components_given"]:
        rule = f"the fewest that hold {SHARE:.0%} of the variance"
        if summary["explained"].sum() < SHARE:
            rule = f"the first {WRITTEN_MODES}"
        lines.append(
            f"The components are {rule}, and are not tested against chance. --components sets "
            "another number."
        )
    if (degrees := summary["uncertainty_degrees"]) is None:
        lines.append("There are too few objects to check the fit on others.")
    elif len(unsteady := np.flatnonzero(degrees > UNSTEADY_DEGREES) + 1):
        lines.append(
            f"Components whose direction is uncertain by over {UNSTEADY_DEGREES}°: "
            f"{listing(unsteady)}. Do not read much into their modes."
        )
    elif degrees.any():
        lines.append(f"No direction has a standard error above {np.ceil(degrees.max()):.0f}°.")
    where = "in the tangent space at the mean, " * summary["is_curved"]
    return [
        *lines,
        f"Variance is measured {where}by the distance of --space {summary['space']}.",
    ]


def _mode_chart(model: InCoordinates, component: int, layout: Layout) -> Chart:
    points = model.coordinates_.modes(model.estimator_, component, STEPS)
    label = f"SDs on component {component + 1}"
    figure = objects_figure(model.coordinates_.space_, points, np.array(STEPS), label, layout)
    caption = (
        f"The objects within two standard deviations of the mean on component {component + 1}."
    )
    return Chart(figure, caption, name=f"mode-{component + 1}")


def _scores_chart(data: Objects, scores: np.ndarray) -> Chart:
    rows = data.rows
    chosen, values = rows.to_draw()
    key: dict[str, Any] = {"values": values, "label": rows.label_name}
    if scores.shape[1] == 1:
        figure = plot.score_strip(scores[chosen, 0], "component 1", **key)
    else:
        figure = plot.biplot(scores[chosen], None, **key)
    return Chart(figure, "The objects on the first components." + rows.drawn_note(), name="scores")
