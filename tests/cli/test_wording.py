"""One message reads as parameters in Python and as options on the command line."""

import ast
import pickle
import warnings
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest

import lowfold
from lowfold import SIR, SparsePCA
from lowfold.cli import wording
from lowfold.cli.wording import in_command_terms
from lowfold.numerics.iteration import iterate
from lowfold.tables import TableError, build_design, read_table

SOURCE = Path(lowfold.__file__).parent


def options(command, *names):
    return Namespace(command=command, **dict.fromkeys(names, ()))


def refusal(call, *arguments):
    with pytest.raises(ValueError, match=r"\w") as caught:
        call(*arguments)
    # Errors come back from other processes.
    return str(pickle.loads(pickle.dumps(caught.value)))


def test_reader_names_parameters_and_the_command_options(tmp_path, run):
    path = tmp_path / "doubt.csv"
    path.write_text("a;b\n1,234;2\n5,678;3\n")
    with pytest.raises(TableError, match=r"Pass decimal='\.' or decimal=','\.$"):
        read_table(path)
    assert run("pca", path, status=1).endswith("Pass --decimal point or --decimal comma.\n")


@pytest.mark.parametrize(
    ("names", "remedy"),
    [
        (["ignore", "categories"], ", or name the column after --ignore or --categories"),
        (["categories"], ", or name the column after --categories"),
        ([], ""),
    ],
)
def test_only_the_options_of_the_command_are_offered(tmp_path, names, remedy):
    path = tmp_path / "stray.csv"
    path.write_text("a,b\n" + "".join(f"{i}.5,{'2x' if i == 9 else i * i}\n" for i in range(40)))
    message = refusal(lambda: build_design(read_table(path)))
    assert "--" not in message
    assert in_command_terms(message, options("any", *names)).endswith(f"empty the cell{remedy}.")


def test_each_command_has_its_own_name_for_the_count():
    X = np.random.default_rng(0).normal(size=(40, 4))
    message = refusal(SIR(3).fit, X, X[:, 0] > 0)
    assert message.startswith("n_components=3, but")
    said = in_command_terms(message, options("reduce"))
    assert said.startswith("--dimension is 3, but")
    assert said.endswith("Ask for fewer, or use --method save.")
    said = in_command_terms(refusal(SparsePCA(3).fit, X[:, [0, 1, 0, 1]]), options("pca"))
    assert said.startswith("--components is 3, but")
    assert "or set --scale if" in said


def test_warnings_lose_remedies_that_no_option_gives():
    with warnings.catch_warnings(record=True, action="always") as caught:
        iterate(lambda state: (state, 1.0), 0, tol=0, max_iter=2, name="It")
    message = str(caught[0].message)
    assert message == "It had not converged after 2 steps. Raise max_iter or tol."
    assert in_command_terms(message, options("pca")) == "It had not converged after 2 steps."


def test_the_users_own_words_are_left_alone():
    message = "There is no column 'size of X (counting from 0)'."
    assert in_command_terms(message, options("pca")) == message


def test_every_slot_has_words_and_all_words_have_a_slot():
    made, worded = set(), {*wording.WORDS, *wording._column_remedies(options("any"))}
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "slot":
                made.add(node.args[0].value)
            elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "reworded":
                worded |= {keyword.arg for keyword in node.keywords if keyword.arg}
    assert made == worded | {"n_components", "n_components_is"}
