"""From a file's columns to a space's points, and back to columns."""

import math
import re

import numpy as np
import pandas as pd

from lowfold import spaces
from lowfold.cli.arguments import Options
from lowfold.cli.objects.arguments import SPACES
from lowfold.cli.saved import Layout
from lowfold.messages import listing, reworded
from lowfold.tables.io import ArrayFile, is_array_file
from lowfold.tables.messages import counted

LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
# An angle's space is named by its unit, so that the unit is never guessed.
PERIODS = {"degrees": 360, "radians": None}


def space_name(options: Options) -> str:
    """Settle the space, and refuse options that contradict each other."""
    is_distribution = options.unit or options.edges
    if is_distribution and options.space not in (None, "wasserstein"):
        raise ValueError(
            f"--unit and --edges make distributions, which --space {options.space} cannot hold. "
            "For repeated measures, use --groups."
        )
    if options.unit and (options.edges or len(options.response) > 1):
        raise ValueError("With --unit, give one column of values after --response, and no --edges.")
    if options.weight and not options.unit:
        raise ValueError("--weight counts the rows of a unit. Name the unit after --unit.")
    if not is_distribution and options.space is None:
        raise ValueError(
            "Say what a response is. If it is the distribution of many rows, name their shared "
            f"column after --unit. Otherwise give --space: {', '.join(SPACES)}."
        )
    is_column = len(options.response) == 1 and not is_array_file(options.file)
    if options.space == "wasserstein" and is_column and not options.unit:
        raise ValueError("Name the column that a distribution's rows share after --unit.")
    return options.space or "wasserstein"


def read_edges(words: list[str] | None, file: ArrayFile | None) -> list[float] | None:
    """The edges of histograms, given as numbers or as the name of an array."""
    if words and len(words) == 1 and file is not None:
        return file.numbers(file.find(words[0])).tolist()
    try:
        return [float(word) for word in words] if words else None
    except ValueError:
        raise ValueError("--edges takes numbers, or the name of an array in an npz file.") from None


def make_space(name: str, options: Options) -> spaces.Space:
    """Build the space that the command line calls `name`, such as "log-euclidean"."""
    if name in PERIODS:
        space: spaces.Space = spaces.Angle(PERIODS[name])
    else:
        space = getattr(spaces, name.title().replace("-", ""))()
    for setting in ("power", "bounds"):
        if (value := getattr(options, setting)) is None:
            continue
        if setting not in space.get_params():
            raise ValueError(f"--{setting} does not apply to --space {name}. Leave it out.")
        space.set_params(**{setting: value})
    if options.bounds and None not in options.bounds and options.bounds[0] >= options.bounds[1]:
        raise ValueError("--bounds takes the lower limit first, and then a higher one.")
    return space


def as_points(
    space: spaces.Space, values: np.ndarray, layout: Layout, lines: pd.Index
) -> tuple[np.ndarray, Layout]:
    """Make valid points of the responses, or name a faulty one by its place in the file."""
    try:
        if layout["edges"] is not None and isinstance(space, spaces.Wasserstein):
            _check_shape(space, values, layout)
            values = space.from_histograms(values, layout["edges"])
        else:
            if layout["form"] not in ("array", "samples"):
                values, layout = _points_of_columns(space, values, layout)
            _check_shape(space, values, layout)
        if isinstance(space, spaces.GraphLaplacian) and values.min() >= 0 and values.any():
            # A Laplacian that has an edge has a negative entry.
            values, layout = space.from_adjacency(values), layout | {"adjacency": True}
        if isinstance(space, spaces.Angle):
            layout = {"signed": bool(values.min() < 0)} | layout
        return space.validate(values), layout
    except ValueError as error:
        place = f"The response {'in row' if layout['form'] == 'array' else 'on line'}"
        message = reworded(str(error), point=lambda position: f"{place} {lines[position]}")
        if layout["form"] == "triangle":
            message += " The columns are read as a lower triangle, row by row, with its diagonal."
        raise ValueError(message) from error


def _check_shape(space: spaces.Space, values: np.ndarray, layout: Layout) -> None:
    """Refuse responses of the wrong size in the command's terms, not the library's."""
    shape, edges = values.shape[1:], layout["edges"]
    if edges is not None:
        needs, fits = f"one count fewer than its {len(edges)} --edges", shape == (len(edges) - 1,)
    elif isinstance(space, spaces.Sphere):
        needs, fits = "a row of 2 or more coordinates", len(shape) == 1 and shape[0] > 1
    elif isinstance(space, spaces.Composition):
        needs, fits = "a row of 2 or more shares", len(shape) == 1 and shape[0] > 1
    elif isinstance(space, spaces.Angle):
        needs, fits = "one angle", shape in ((), (1,))
    elif space.point_ndim == 1:
        needs, fits = "a row of numbers", len(shape) <= 1
    elif isinstance(space, spaces.KendallShape):
        needs = "3 or more landmarks × 2 or 3 coordinates"
        fits = len(shape) == 2 and shape[0] >= 3 and shape[1] in (2, 3)
    elif isinstance(space, spaces.Grassmann):
        needs, fits = "a matrix whose columns are a basis", len(shape) == 2
    else:
        needs, fits = "a square matrix", len(shape) == 2 and shape[0] == shape[1]
    if not fits:
        size = (
            " × ".join(map(str, shape)) if len(shape) > 1 else counted(math.prod(shape), "number")
        )
        remedy = "Check --response and --space"
        if layout["form"] == "array":
            remedy += (
                f", and that the array's first axis ({len(values):,} long) counts the responses"
            )
        raise ValueError(f"A response must be {needs}, but each is {size}. {remedy}.")


def _points_of_columns(
    space: spaces.Space, values: np.ndarray, layout: Layout
) -> tuple[np.ndarray, Layout]:
    names, width = layout["names"], layout["width"]
    if isinstance(space, spaces.Sphere) and (pair := _latitude_and_longitude(names)):
        north, east = (values[:, names.index(name)] for name in pair)
        reading = {"form": "degrees", "to_360": bool(east.max() > 180)}
        return space.from_lat_lon(north, east), layout | reading
    if space.point_ndim <= 1:
        return values, layout
    if isinstance(space, spaces.KendallShape | spaces.Grassmann):
        width = width or (2 if isinstance(space, spaces.KendallShape) else 1)
        if len(names) % width:
            raise ValueError(
                f"{counted(len(names), 'response column')} cannot make rows of {width}. "
                "Check --response and --width."
            )
        return values.reshape(len(values), -1, width), layout
    side, half = math.isqrt(len(names)), math.isqrt(2 * len(names))
    is_triangle = half * (half + 1) == 2 * len(names)
    if side**2 == len(names):
        squares = values.reshape(-1, side, side)
        # 36 columns are a whole 6 × 6 matrix or half of an 8 × 8 one.
        if not is_triangle or np.allclose(squares, squares.mT, rtol=1e-4, atol=0):
            return squares, layout
    if not is_triangle:
        raise ValueError(
            f"{counted(len(names), 'response column')} make no symmetric matrix. Name all its "
            "entries row by row (4, 9, 16, …), or those of its lower triangle (3, 6, 10, …)."
        )
    matrices, (i, j) = np.empty((len(values), half, half)), np.tril_indices(half)
    matrices[:, i, j] = matrices[:, j, i] = values
    if layout["form"] != "triangle":
        _require_diagonal(space, values, i == j, names)
    return matrices, layout | {"form": "triangle"}


def _require_diagonal(
    space: spaces.Space, values: np.ndarray, on_diagonal: np.ndarray, names: list[str]
) -> None:
    """Refuse a triangle that lacks its diagonal, and so passes for that of a smaller matrix."""
    if isinstance(space, spaces.Correlation | spaces.OffLogCorrelation):
        entry, is_lacking = 1, np.abs(values).max() < 1 and values[:, on_diagonal].any()
    elif isinstance(space, spaces.GraphLaplacian):
        entry, is_lacking = 0, values.min() >= 0 and values[:, on_diagonal].any()
    else:
        return
    if is_lacking:
        diagonal = listing([names[k] for k in np.flatnonzero(on_diagonal)])
        raise ValueError(
            "The columns are read as a lower triangle, row by row, with its diagonal, so "
            f"{diagonal} should be {entry}. If the diagonal was left out, add it or give whole "
            "matrices."
        )


def columns_of_points(space: spaces.Space, points: np.ndarray, layout: Layout) -> pd.DataFrame:
    """Lay out predictions as the responses were, or for distributions, summarise them."""
    names, form = layout["names"], layout["form"]
    if layout.get("adjacency"):
        points = spaces.GraphLaplacian.to_adjacency(points)
    if isinstance(space, spaces.Angle) and layout.get("signed"):
        points = np.where(points > space.turn / 2, points - space.turn, points)
    if isinstance(space, spaces.Wasserstein) and (form == "samples" or layout["edges"]):
        laws = space.distributions(points)
        quantiles = {f"q{100 * level:02.0f}": laws.quantile(level) for level in LEVELS}
        table = pd.DataFrame({"mean": laws.mean(), "sd": laws.std(), **quantiles})
    elif form == "degrees":
        north, east = spaces.Sphere.to_lat_lon(points)
        degrees = np.column_stack([north, east % 360 if layout["to_360"] else east])
        table = pd.DataFrame(degrees, columns=_latitude_and_longitude(names))
    elif form == "triangle":
        table = pd.DataFrame(points[:, *np.tril_indices(points.shape[1])], columns=names)
    else:
        if form == "array":
            places = np.ndindex(points.shape[1:])
            names = ["_".join([names[0], *(str(k + 1) for k in place)]) for place in places]
        table = pd.DataFrame(points.reshape(len(points), -1), columns=names)
    return table.add_prefix("predicted_")


def _latitude_and_longitude(names: list[str]) -> list[str] | None:
    found = [
        [name for name in names if re.search(rf"(?<![a-z]){word}(?![a-z])", name.lower())]
        for word in ("lat(itude)?", "(long?|lng|longitude)")
    ]
    pair = [matches[0] for matches in found if len(matches) == 1]
    return pair if len(set(pair)) == len(names) == 2 else None
