"""The one boundary where users' input becomes checked arrays."""

from lowfold.validation.collecting import MAX_COLLECTED_BYTES, in_memory, paired_in_memory
from lowfold.validation.failures import all_or_nothing, warn_caller
from lowfold.validation.features import (
    check_basis,
    check_columns,
    check_device_features,
    check_features,
    check_part,
    check_scores,
    in_fitted_order,
    record_columns,
    require_room_for_floats,
    variable_names,
)
from lowfold.validation.pairing import UnstableRowsError, keeps_rows_paired, require_same_order
from lowfold.validation.points import check_mean_weights, check_points, refuse_points
from lowfold.validation.responses import (
    MAX_CLASS_CODES,
    TargetType,
    check_groups,
    check_labels,
    check_numbers,
    check_sample_weight,
    require_target,
    require_whole_labels,
    target_type,
)
from lowfold.validation.rows import (
    as_pandas,
    column_names,
    is_number_type,
    non_numeric_columns,
    require_finite,
    require_rows,
    require_same_length,
    take_rows,
)
from lowfold.validation.settings import check_choice, check_level, check_positive

__all__ = [
    "MAX_CLASS_CODES",
    "MAX_COLLECTED_BYTES",
    "TargetType",
    "UnstableRowsError",
    "all_or_nothing",
    "as_pandas",
    "check_basis",
    "check_choice",
    "check_columns",
    "check_device_features",
    "check_features",
    "check_groups",
    "check_labels",
    "check_level",
    "check_mean_weights",
    "check_numbers",
    "check_part",
    "check_points",
    "check_positive",
    "check_sample_weight",
    "check_scores",
    "column_names",
    "in_fitted_order",
    "in_memory",
    "is_number_type",
    "keeps_rows_paired",
    "non_numeric_columns",
    "paired_in_memory",
    "record_columns",
    "refuse_points",
    "require_finite",
    "require_room_for_floats",
    "require_rows",
    "require_same_length",
    "require_same_order",
    "require_target",
    "require_whole_labels",
    "take_rows",
    "target_type",
    "variable_names",
    "warn_caller",
]
