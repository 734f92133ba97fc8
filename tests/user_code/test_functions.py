"""Capturing callables in memory."""

import pickle
import shutil
import threading
import tracemalloc

import nbclient
import nbformat
import numpy as np
import pytest

from hpo.user_code.functions import capture_function


def capture_source(source):
    namespace = {"__name__": "cell"}
    exec(source, namespace)
    return capture_function(namespace["objective"])


def assert_edit(source, is_changed):
    """`@@` is 3 before the edit and 4 after it."""
    first, again, edited = (capture_source(source.replace("@@", n)).fingerprint for n in "334")
    assert first == again
    assert (first != edited) == is_changed


@pytest.mark.parametrize(
    "source",
    [
        "def objective(x): return x[:, :@@]",
        "def objective(x): return x in {'a', 'b@@'}",
        "def objective(x): return [lambda: y * @@.5 for y in x]",
        "def objective(x, width=@@): return width",
        "def make(width): return lambda x: width\nobjective = make(@@)",
        "import functools\nobjective = functools.partial(lambda x, width: width, width=@@)",
        "import functools\nobjective = functools.partial(lambda x, **rest: rest, width=@@)",
        "import functools\n@functools.cache\ndef f(): return @@\nobjective = lambda x: f()",
        "class C:\n def f(self, x): return self.n\nc = C(); c.n = @@; objective = c.f",
        "class C:\n def f(self): return @@\n def __call__(self, x): self.f()\nobjective = C()",
        "class C:\n @property\n def p(self): return @@\nc = C()\nobjective = lambda x: c.p",
        "class B:\n def f(self): return @@\nclass C(B):\n def __call__(s, x): super().f()\n"
        "objective = C()",
        "def f(): return @@\ndef objective(x): return globals()[x]()",
        "S = {'a@@': 1}\ndef objective(x): return S.get('a3')",
        "S = {'a': @@}\ndef f(a, b): return b['a']\nobjective = lambda x: f(S, S if x else 0)",
        "S = {'a': @@}\ndef f(s): return s\nobjective = lambda x: f(S)['a']",
    ],
)
def test_edit_without_source_changes_the_fingerprint(source):
    assert_edit(source, is_changed=True)


@pytest.mark.parametrize(
    "statements",
    [
        "import numpy as np; S = np.arange(8).reshape(2, 4).T * @@",
        "import numpy as np; S = np.array([['a@@', None]], object)",
        "import numpy as np; S = np.zeros(1, 'i@@'.replace('3', '8'))",
        "import numpy as np; S = np.random.default_rng(@@)",
        "import numpy as np; S = [np.sin, np.cos][@@ - 3]",
        "import pandas as pd; S = pd.DataFrame({'a': [1.0], 'b': ['x@@'], 'c': [[1]]})",
        "import pandas as pd; S = pd.DataFrame({'a@@': pd.Categorical(['x'])})",
        "import scipy.sparse; S = scipy.sparse.csr_matrix([[0, @@]])",
        "from sklearn.model_selection import KFold; S = KFold(@@)",
        "from sklearn.svm import SVC; S = SVC(C=@@)",
        "import datetime, pathlib; S = {pathlib.Path('a'): datetime.date(2020, 1, @@)}",
        "class C:\n __slots__ = ['n']\nS = C(); S.n = @@",
        "import pydantic\nclass S(pydantic.BaseModel):\n n: int = @@",
        "import enum\nclass S(enum.Enum):\n A = @@",
        "S = [@@]; S.append(S)",
    ],
)
def test_value_that_is_read_changes_the_fingerprint(statements):
    assert_edit(f"{statements}\ndef objective(trial): return S", is_changed=True)


@pytest.mark.parametrize(
    "definition",
    [
        "def objective(x): return args.width, options['width'], options.get('width', 1)",
        "def f(x, a): return [a.width for _ in x], lambda: a.width\n"
        "objective = lambda x: f(x + len(x), args)",
        "def f(x, a): return a.width\nobjective = lambda x: f(x, a=args)",
        "def f(x, a): return a.width\nobjective = functools.partial(f, a=args)",
        "class C:\n def __call__(self, x): return self.f()\n def f(self): return self.a.width\n"
        "objective = C(); objective.a = args",
        "def objective(x):\n '''@@'''\n class C:\n  '''@@'''\n return '3'",
    ],
)
def test_budget_or_docstring_does_not_change_the_fingerprint(definition):
    settings = "import argparse, functools\noptions = dict(width={}, trials={})\n"
    settings += "args = argparse.Namespace(**options)\n"
    assert_edit(settings.format(8, "@@") + definition, is_changed=False)
    if "width" in definition:
        assert_edit(settings.format("@@", 50) + definition, is_changed=True)


def test_docstring_and_layout_do_not_count_without_source():
    plain = "def objective(a, b):\n class C:\n  n: int\n return a + b, None"
    documented = (
        "#\ndef objective(a, b):\n 'A'\n class C:\n  'B'\n  n: int\n return (a +\n b), None"
    )
    assert capture_source(plain).fingerprint == capture_source(documented).fingerprint


def test_large_array_is_hashed_whole_without_a_copy():
    array = np.zeros((2000, 2000))
    source = {"__name__": "cell", "x": array.T, "lock": threading.Lock()}
    exec("def objective(trial): return lock, x", source)
    original = capture_function(source["objective"]).fingerprint
    array[1234, 567] = 1
    tracemalloc.start()
    edited = capture_function(source["objective"]).fingerprint
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert edited != original
    assert peak_bytes < array.nbytes / 2


def test_unserializable_callable_has_a_fingerprint_and_an_error():
    code = capture_source("import threading\nlock = threading.Lock()\nobjective = lambda x: lock")
    assert (code.function, code.pickled, len(code.fingerprint)) == ("lambda", None, 24)
    assert "cannot pickle '_thread.lock'" in code.pickle_error
    assert pickle.loads(pickle.dumps(code)) == code


SCRIPT = {
    "script.py": """
        import logging, pickle, sys, threading
        import config
        from helpers import Scaler
        from hpo.user_code.functions import capture_function

        NAMES, SENTINEL, logger = {"a", "b", "c", "d"}, object(), logging.getLogger("own")
        config.WIDTH, Scaler.factor = 5, 10

        def score(trial):
            import lazy
            logger.debug("%s", (NAMES, SENTINEL, trial in {"x", "y", "z"}))
            return Scaler().scale([1, 2, 3][:2]) + lazy.OFFSET

        def start(objective, callback, n_trials):
            code = capture_function(objective)
            with open("code.pickle", "wb") as file:
                pickle.dump(code, file)
            print(code.fingerprint)

        start(lambda trial: score(trial), lambda: 7, n_trials=50)
        """,
    "helpers.py": """
        import threading
        import config
        LOCK, DEFAULT = threading.Lock(), object()
        class Scaler:
            factor = 1
            def scale(self, values, default=DEFAULT):
                assert default is DEFAULT
                with LOCK:
                    return sum(values) * config.WIDTH * self.factor
        """,
    "config.py": "WIDTH = 1",
    "lazy.py": "OFFSET = 1",
}


def test_script_fingerprint_is_stable_between_processes(project):
    project.write_files(SCRIPT)
    original = project.run_python("-B", "script.py", PYTHONHASHSEED="1")
    project.edit_file("script.py", "lambda: 7, n_trials=50", "lambda: 8,\n n_trials=100")
    project.edit_file("script.py", "    import lazy", "    'Text.'\n    import lazy  # comment")
    assert project.run_python("-B", "script.py", PYTHONHASHSEED="2") == original
    assert original == "f742642d4ed824627eff0965"  # stored by studies, on every Python version
    fingerprints = {original}
    for edit in [("script.py", ":2", ":3"), ("lazy.py", "1", "2"), ("script.py", "= 5", "= 6")]:
        project.edit_file(*edit)
        fingerprints.add(project.run_python("-B", "script.py"))
    assert len(fingerprints) == 4


def test_worker_gets_the_modules_and_their_state_without_the_directory(project):
    project.write_files(SCRIPT)
    project.run_python("script.py")
    code = (project.directory / "code.pickle").read_bytes()
    shutil.rmtree(project.directory)
    statements = """
        import inspect
        print(function(None), inspect.getfile(function), inspect.getsource(function))
        """
    assert project.run_worker(code, statements).startswith(
        f"151 {project.directory}/script.py start(lambda trial: score(trial)"
    )


def test_local_module_loads_with_the_arguments_of_the_script(project):
    project.write_files(SCRIPT | {"lazy.py": "import sys\nOFFSET = int(sys.argv[1])"})
    project.run_python("script.py", 7)
    assert project.run_worker((project.directory / "code.pickle").read_bytes()) == "157"


def test_source_edited_after_its_import_is_not_mistaken_for_the_function(project):
    program = """
        import importlib, pathlib, train
        from hpo.user_code.functions import capture_function
        pathlib.Path("train.py").write_text("def objective(trial): return 22")
        stale = capture_function(train.objective)
        current = capture_function(importlib.reload(train).objective)
        print(stale.matches(current.fingerprint))
        """
    project.write_files({"train.py": "def objective(trial): return 1", "script.py": program})
    assert project.run_python("-B", "script.py") == "False"


def test_script_repl_and_notebook_agree(project):
    definition = "import math\ndef objective(trial):\n    return math.sqrt(trial[:2])\n\n"
    capture = (
        "from hpo.user_code.functions import capture_function\n"
        "print(capture_function(objective).fingerprint)\n"
    )
    project.write_files({"script.py": definition + capture})
    expected = project.run_python("script.py")
    assert project.run_python("-i", stdin=(definition + capture).encode()) == expected
    cells = [nbformat.v4.new_code_cell(source) for source in (definition, capture)]
    notebook = nbclient.NotebookClient(nbformat.v4.new_notebook(cells=cells)).execute()
    assert notebook.cells[-1].outputs[0]["text"].strip() == expected


def test_package_imports_no_heavy_library(project):
    program = (
        "import sys, hpo.user_code.functions, hpo.user_code.loading, hpo.user_code.files\n"
        "print({'numpy', 'keras', 'tensorflow', 'optuna', 'pandas'} & sys.modules.keys())"
    )
    assert project.run_python("-c", program) == "set()"
