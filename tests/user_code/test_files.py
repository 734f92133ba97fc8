"""Reading and fingerprinting functions in files."""

import pickle
import shutil

import pytest

from hpo.errors import UsageError
from hpo.user_code.files import is_format_1_fingerprint, read_builder, read_function_reference

FILES = {
    "train.py": """
        import json, numpy, hpo
        from blocks.dense import WIDTH

        N_TRIALS = 50

        def objective(trial):
            import lazy
            return [1, 2, 3][:2], WIDTH, lazy.VALUE

        def main():
            import optuna, plots
            optuna.create_study().optimize(objective, n_trials=N_TRIALS, timeout=60)

        if __name__ == "__main__":
            print("searching")
            main()
        """,
    "blocks/__init__.py": "VERSION = 1",
    "blocks/dense.py": "from . import sizes\nfrom .sizes import WIDTH",
    "blocks/sizes.py": "import namespace.inner\nWIDTH = 8",
    "blocks/unused.py": "VALUE = 1",
    "namespace/inner.py": "import importlib\nimportlib.import_module('named')\nVALUE = 1",
    "named.py": "VALUE = 1",
    "lazy.py": "VALUE = 1",
    "plots.py": "VALUE = 1",
}


def read_objective(project, name="train.py:objective"):
    return read_function_reference(f"{project.directory}/{name}")


@pytest.mark.parametrize(
    ("name", "old", "new", "is_changed"),
    [
        ("train.py", "[:2]", "[:3]", True),
        ("blocks/__init__.py", "1", "2", True),
        ("blocks/sizes.py", "8", "8.0", True),
        ("namespace/inner.py", "1", "True", True),
        ("named.py", "1", "2", True),
        ("lazy.py", "1", "2", True),
        ("lazy.py", "VALUE = 1", '"""Text."""\n\nVALUE = (\n  1  # comment\n)', False),
        ("train.py", "    import lazy", '    """Text."""\n    import lazy', False),
        ("train.py", "searching", "tuning", False),
        ("train.py", "50", "100", False),
        ("train.py", "60", "600", False),
        ("blocks/unused.py", "1", "2", False),
        ("plots.py", "1", "2", False),
    ],
)
def test_fingerprint_changes_only_with_code_that_runs(project, name, old, new, is_changed):
    project.write_files(FILES)
    stored = read_objective(project).fingerprint
    project.edit_file(name, old, new)
    assert read_objective(project).matches(stored) != is_changed


def test_constant_that_both_search_and_objective_read_counts(project):
    project.write_files(FILES)
    project.edit_file("train.py", "WIDTH, lazy", "N_TRIALS, lazy")
    stored = read_objective(project).fingerprint
    project.edit_file("train.py", "50", "100")
    assert not read_objective(project).matches(stored)


def test_snapshot_holds_only_local_modules_and_survives_a_move(project, tmp_path):
    project.write_files(FILES)
    code = read_objective(project)
    assert {module.name for module in code.modules} == {
        *("train", "blocks", "blocks.dense", "blocks.sizes"),
        *("namespace", "namespace.inner", "named", "lazy"),
    }
    assert {pickle.loads(pickle.dumps(code)), code} == {code}
    shutil.move(project.directory, tmp_path / "moved")
    assert read_function_reference(f"{tmp_path}/moved/train.py:objective").matches(code.fingerprint)


@pytest.mark.parametrize(
    "statement",
    [
        "sys.path.insert(0, os.path.join(os.path.dirname(os.path.abspath(__file__)), '..', 'src'))",
        "ROOT = Path(__file__).resolve().parents[1]\nsys.path.append(str(ROOT / 'src'))",
        "sys.path.append('../src')",
    ],
)
def test_fingerprint_covers_directories_that_a_script_adds_to_the_import_path(project, statement):
    source = f"import os, sys\nfrom pathlib import Path\n{statement}\nfrom shared import objective"
    project.write_files({"scripts/train.py": source, "src/shared.py": "objective = min"})
    stored = read_objective(project, "scripts/train.py:objective").fingerprint
    project.edit_file("src/shared.py", "min", "max")
    assert not read_objective(project, "scripts/train.py:objective").matches(stored)


def test_distribution_installed_in_the_directory_is_not_local(project):
    record = {"vendored-1.0.dist-info/RECORD": "vendored/__init__.py,,\n"}
    project.write_files({"train.py": "from vendored import objective", "vendored/__init__.py": ""})
    project.write_files(record)
    assert [module.name for module in read_objective(project).modules] == ["train"]


def test_fingerprint_is_a_constant_of_the_source(project):
    """Studies store it, so it may differ neither between Python versions nor between releases."""
    project.write_files(FILES)
    fingerprint = read_objective(project).fingerprint
    assert fingerprint == "4b9b21422d187ca99f4c9c27"
    assert not is_format_1_fingerprint(fingerprint)


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("def objective(t): ...", "train.py", "Expected FILE.py:NAME"),
        ("def objective(t): ...", "absent.py:objective", "Cannot read .*absent.py"),
        ("def objective(", "train.py:objective", "line 1"),
        ("def objectve(t): ...\nX = 1", "train.py:objective", "Valid: objectve, X"),
        (
            "if __name__ == '__main__':\n    def objective(t): ...",
            "train.py:objective",
            "train.py:2: objective is defined only by a statement that hpo does not run",
        ),
        (
            "def objective(t): return args.x\nif __name__ == '__main__':\n    args = parse()",
            "train.py:objective",
            "train.py:3: objective reads args",
        ),
    ],
)
def test_invalid_reference_names_its_cause(project, source, name, message):
    project.write_files({"train.py": source})
    with pytest.raises(UsageError, match=message):
        read_objective(project, name)


def test_reading_runs_no_code(project):
    project.write_files({"train.py": "raise RuntimeError\nobjective = Objective()"})
    assert read_objective(project).function == "objective"


FORMAT_1_BUILDER = '''
"""Text."""
def build(params, input_shape, outputs):
    return f"dense_{params['units']}"[:8]
if __name__ == "__main__":
    print(1)
'''


@pytest.mark.parametrize(
    "stored", ["6d6f259ce40e5cd3", "12ea297d40bb4d8c"], ids=["3.11.2", "3.12.1"]
)
def test_format_1_fingerprint_matches_until_the_code_changes(project, stored):
    project.write_files({"own.py": FORMAT_1_BUILDER + "# comment"})
    assert is_format_1_fingerprint(stored)
    assert read_builder(f"{project.directory}/own.py:build").matches(stored)
    project.edit_file("own.py", ":8", ":9")
    assert not read_builder(f"{project.directory}/own.py:build").matches(stored)
