"""The verdicts that the commands print, on cases small enough to work by hand."""

import numpy as np
import pytest

from lowfold.decomposition import nuisance_dependence
from lowfold.inference import HeldOutErrors, relationship_found
from lowfold.model_selection import Dependence, beats_baseline, confined_class, widened_to_baseline

SERIES = Dependence.of_time(np.arange(100))


def test_a_score_beats_a_guess_only_with_its_whole_interval():
    score = {"baseline": 0.5, "interval": [0.6, 0.9]}
    assert beats_baseline(score)
    assert not beats_baseline(score, 0.7)
    assert not beats_baseline(score | {"auc": 0.8, "log_loss_skill_interval": [-0.1, 0.3]})


def test_widening_reaches_the_guess_and_leaves_the_score_alone():
    score = {"baseline": 0.5, "interval": [0.6, 0.9], "log_loss_skill_interval": [-0.1, 0.3]}
    assert widened_to_baseline(score) == score | {"interval": [0.5, 0.9]}
    assert score["interval"] == [0.6, 0.9]


def test_a_class_in_one_fifth_of_a_series_is_confined():
    assert confined_class((np.arange(100) >= 10) * 1, SERIES) == 0
    assert confined_class((np.arange(100) >= 30) * 1, SERIES) is None


@pytest.mark.parametrize(
    ("pvalue", "r2", "dependence", "expected"),
    [
        (0.03, 0.2, None, True),
        (0.03, 0.05, None, False),
        (0.03, 0.2, SERIES, False),
        (0.01, 0.0, SERIES, True),
    ],
)
def test_a_middling_pvalue_needs_a_clear_score_without_drift(pvalue, r2, dependence, expected):
    held_out = HeldOutErrors(np.ones(1), np.ones(1), r2, 0.1, 5, 100)
    assert relationship_found(pvalue, held_out, dependence) is expected


def test_a_few_batches_are_the_subject_of_a_fit_and_many_patients_a_nuisance():
    batches, patients = (Dependence.of_units(np.arange(100) % count) for count in (3, 50))
    assert nuisance_dependence(batches) is None
    assert nuisance_dependence(patients) is patients
    assert nuisance_dependence(batches.along(SERIES)).kind == "time"
