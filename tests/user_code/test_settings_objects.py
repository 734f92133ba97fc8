"""Fingerprints of builders, and of the settings objects that they read."""

import pytest

from hpo.errors import UsageError
from hpo.user_code.files import read_builder
from hpo.user_code.functions import capture_function

CODE = "SIZE = 3\ndef helper():\n    return SIZE\ndef build(p, s, o):\n    return helper()\n"
COMMENTED = CODE.replace("    return helper()", '    """Words."""\n\n    return helper()  # more')


def fingerprint_file(code, tmp_path):
    (tmp_path / "own.py").write_text(code)
    return read_builder(f"{tmp_path}/own.py:build").fingerprint


def fingerprint_function(code, tmp_path):
    cell = {"__name__": "cell"}
    exec(code, cell)
    return capture_function(cell["build"]).fingerprint


@pytest.mark.parametrize("fingerprint", [fingerprint_file, fingerprint_function])
def test_a_builder_changes_with_its_code_and_not_its_comments(fingerprint, tmp_path):
    original = fingerprint(CODE, tmp_path)
    assert fingerprint(COMMENTED, tmp_path) == original
    assert fingerprint(CODE.replace("3", "4"), tmp_path) != original
    assert fingerprint(CODE.replace("return SIZE", "return -SIZE"), tmp_path) != original


@pytest.mark.parametrize(("code", "cause"), [("def biuld(): pass", "biuld"), ("def (", "line 1")])
def test_a_missing_or_broken_builder_is_refused_before_training(code, cause, tmp_path):
    with pytest.raises(UsageError, match=cause):
        fingerprint_file(code, tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        "class S: size = 3",
        "class D(dict): __getattr__ = dict.__getitem__\nclass S: net = D(size=3)",
        "import dataclasses\n@dataclasses.dataclass\nclass C:\n  def f(self): return 3\nS = C()",
        "class B:\n  def call(self): return 3\nclass S(B): pass",
        "class S:\n  @staticmethod\n  def size(): return 3",
        "class S:\n  @property\n  def size(self): return 3",
        "import types; S = types.SimpleNamespace(size=3)",
        "import argparse; S = argparse.Namespace(size=3)",
        "class C:\n  def __init__(self, size): self.size = size\nS = C(3)",
        "import dataclasses; S = dataclasses.make_dataclass('C', ['size'])(3)",
        "import enum; S = enum.Enum('E', 'a3 a4').a3",
        "import numpy; S = numpy.array([3, 1])",
        "import os.path; S = {3: os.path.join, 4: os.path.split}[3]",
    ],
)
def test_a_function_changes_with_the_settings_that_it_reads(settings, tmp_path):
    def fingerprint(code):
        return fingerprint_function(
            f"{code}\ndef build(params, shape, outputs): return S", tmp_path
        )

    edited = "4".join(settings.rsplit("3", 1))
    assert fingerprint(settings) == fingerprint(settings) != fingerprint(edited)


@pytest.mark.parametrize(
    ("body", "same"),
    [("args.width", True), ("args.width, print(args)", False), ("args", False)],
)
def test_a_setting_that_a_function_does_not_read_may_change(body, same, tmp_path):
    def fingerprint(width, trials):
        settings = f"import argparse; args = argparse.Namespace(width={width}, trials={trials})"
        return fingerprint_function(
            f"{settings}\ndef build(p, shape, outputs): return {body}", tmp_path
        )

    assert (fingerprint(8, 20) == fingerprint(8, 40)) == same
    assert fingerprint(8, 20) != fingerprint(9, 20)
