"""Loading a file's snapshot in a worker, and in the user's own process."""

import os
import pickle
import py_compile
import shutil
import sys

import pytest

from hpo.errors import UsageError
from hpo.user_code.files import read_function_reference, read_user_code
from hpo.user_code.loading import load_module

FILES = {
    "train.py": """\
        from blocks import dense
        def objective(trial):
            import lazy
            return dense.WIDTH + lazy.OFFSET / trial
        """,
    "blocks/dense.py": "from .sizes import WIDTH",
    "blocks/sizes.py": "WIDTH = 8",
    "lazy.py": "OFFSET = 1",
}


def pickle_reference(project, name="train.py:objective"):
    return pickle.dumps(read_function_reference(f"{project.directory}/{name}"))


@pytest.mark.parametrize("is_deleted", [False, True])
def test_worker_runs_the_snapshot_and_reports_real_lines(project, is_deleted):
    project.write_files(FILES)
    code = pickle_reference(project)
    project.write_files(dict.fromkeys(FILES, "raise RuntimeError"))
    if is_deleted:
        shutil.rmtree(project.directory)
    statements = """
        import traceback
        print(function(1), function.__globals__["__file__"])
        try:
            function(0)
        except ZeroDivisionError as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            print(frame.filename, frame.lineno, frame.line)
        """
    path = project.directory / "train.py"
    assert project.run_worker(code, statements).splitlines() == [
        f"9.0 {path}",
        f"{path} 4 return dense.WIDTH + lazy.OFFSET / trial",
    ]


def test_dynamic_import_reads_the_directory_and_ignores_stale_bytecode(project):
    source = "def objective(trial): return __import__('plug' + 'in').VALUE"
    project.write_files({"train.py": source, "plugin.py": "VALUE = 1"})
    plugin = project.directory / "plugin.py"
    py_compile.compile(plugin)
    status = plugin.stat()
    plugin.write_text("VALUE = 2")
    os.utime(plugin, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert project.run_worker(pickle_reference(project)) == "2"


def test_file_loads_as_under_python(project):
    source = """
        import argparse, dataclasses, functools, pickle, sys
        import joblib, optuna
        parser = argparse.ArgumentParser()
        parser.add_argument("--width", default=4)
        args = parser.parse_args()
        assert sys.argv == [__file__] and __file__ == sys.path[0] + "/train.py"

        @dataclasses.dataclass
        class Scaler:
            width: "int"
            def __call__(self, trial, factor):
                return self.width * factor

        def score(trial, scaler):
            copy = pickle.loads(pickle.dumps(scaler))
            return joblib.Parallel(2)(joblib.delayed(copy)(trial, factor) for factor in (1, 2))

        objective = functools.partial(score, scaler=Scaler(args.width))
        optuna.create_study(storage="sqlite:///own.db").optimize(objective, n_trials=1)
        """
    project.write_files({"train.py": source})
    assert project.run_worker(pickle_reference(project)) == "[4, 8]"
    assert not list(project.directory.parent.rglob("own.db"))


@pytest.mark.parametrize("name", ["pickle.py", "my-train.v2.py", "package/train.py"])
def test_any_file_name_loads(project, name):
    relative_import = "from .sizes import WIDTH" if "/" in name else "WIDTH = 8"
    source = f"import pickle\n{relative_import}\ndef objective(trial): return WIDTH, pickle.TRUE"
    project.write_files({name: source, "package/__init__.py": "", "package/sizes.py": "WIDTH = 8"})
    assert project.run_worker(pickle_reference(project, f"{name}:objective")) == str(
        (8, pickle.TRUE)
    )


DEFINITIONS = """\
import hpo, optuna
from optuna import create_study as create
DATA = [1]
def objective(trial):
    return sum(DATA)
"""
SEARCHES = [
    """
study = optuna.create_study()
study.optimize(objective, n_trials=50)
best = {}
best.update(study.best_params)
print(best["x"])
DATA.clear()
""",
    """
def report():
    print(tuner.best_value)
tuner = create()
report()
for _ in range(2):
    tuner.optimize(objective, 50)
""",
    "result = hpo.run(objective=objective, trials=50)\nprint(result.params)",
    "def main():\n    create().optimize(objective, n_trials=50)\nmain()",
    """
class Tuner:
    def fit(self, count):
        self.search(count)
    def search(self, count):
        create().optimize(objective, count)
tuner = Tuner()
tuner.fit(50)
""",
    "import runner\nrunner.tune(objective, 50)",
    "from runner import tune\nprint(tune(objective, 50))",
    "if __name__ == '__main__':\n    create().optimize(objective, n_trials=50)",
]
RUNNER = "import optuna\ndef tune(f, count):\n    optuna.create_study().optimize(f, count)"


@pytest.mark.parametrize("search", SEARCHES)
def test_own_search_neither_runs_nor_counts(project, search, monkeypatch, capsys):
    monkeypatch.setattr("optuna.create_study", pytest.fail)
    monkeypatch.setitem(vars(sys.modules["hpo"]), "run", pytest.fail)
    project.write_files({"train.py": DEFINITIONS + search, "runner.py": RUNNER})
    reference = f"{project.directory}/train.py:objective"
    code = read_function_reference(reference)
    assert load_module(code).objective(None) == 1
    assert capsys.readouterr().out == ""
    project.edit_file("train.py", "50", "100")
    assert read_function_reference(reference).matches(code.fingerprint)


def test_statements_that_only_resemble_a_search_run(project):
    source = """
        import optuna
        class Solver:
            def optimize(self, value): return value
        def nested(trial): optuna.create_study().optimize(len, n_trials=1)
        study = optuna.create_study()
        logger = optuna.logging.get_logger("own")
        logger.debug(study.study_name)
        BASELINE = Solver().optimize(logger.debug("solving") or 3)
        names = [study for study in "ab"]
        def objective(trial): return BASELINE, names, nested
        """
    project.write_files({"train.py": source})
    module = load_module(read_function_reference(f"{project.directory}/train.py:objective"))
    assert module.objective(None) == (3, ["a", "b"], module.nested)
    assert not hasattr(module, "study")


def test_exit_while_loading_is_a_usage_error(project):
    project.write_files({"train.py": "import sys\nsys.exit(2)"})
    with pytest.raises(UsageError, match=r"train.py called sys.exit\(2\)"):
        load_module(read_user_code(f"{project.directory}/train.py"))


def test_load_module_takes_precedence_over_a_loaded_function(project):
    project.write_files({"first.py": "def build(): ...", "train.py": "def objective(t): return 1"})
    statements = f"""
        from hpo.user_code.files import read_function_reference
        from hpo.user_code.loading import load_module
        code = read_function_reference("{project.directory}/train.py:objective")
        open(code.path, "w").write("def objective(t): return 2")
        print(load_module(code).objective(None))
        """
    assert project.run_worker(pickle_reference(project, "first.py:build"), statements) == "1"


def test_load_module_is_current_and_leaves_the_imports_of_the_process(project, monkeypatch):
    project.write_files(FILES | {"own/lazy.py": "OFFSET = 100"})
    monkeypatch.syspath_prepend(project.directory / "own")
    own_module = __import__("lazy")
    monkeypatch.setitem(sys.modules, "lazy", sys.modules.pop("lazy"))
    state = list(sys.path), list(sys.meta_path), list(sys.argv)

    first = load_module(read_user_code(f"{project.directory}/train.py"))
    project.edit_file("blocks/sizes.py", "8", "4")
    project.edit_file("lazy.py", "1", "2")
    second = load_module(read_user_code(f"{project.directory}/train.py"))

    assert (first.objective(1), second.objective(1)) == (9, 6)
    assert (sys.path, sys.meta_path, sys.argv) == state
    assert sys.modules["lazy"] is own_module
    assert not {"blocks", "blocks.sizes"} & sys.modules.keys()
