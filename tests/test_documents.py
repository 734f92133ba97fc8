import pytest

from hpo.documents import parse_yaml, read_document
from hpo.errors import UsageError


def chain_aliases(first, template, level_count, alias_count=10):
    lines = [f"a0: &a0 {first}"]
    for level in range(1, level_count):
        aliases = ",".join([f"*a{level - 1}"] * alias_count)
        lines.append(f"a{level}: &a{level} {template % aliases}")
    return "\n".join(lines)


INVALID_DOCUMENTS = {
    "merge keys": (chain_aliases("{x: 1}", "{<<: [%s]}", 12), "over 100,000 values"),
    "aliases in keys": (chain_aliases("x", "{? [%s] : 1}", 12), "over 100,000 values"),
    "aliases in pairs": (chain_aliases("x", "!!pairs [k: [%s]]", 9), "over 100,000 values"),
    "repeated text": (chain_aliases("x" * 10_000, "[%s]", 5), "4,000,000 characters"),
    "depth through aliases": (chain_aliases("x", "[%s]", 100, 1), "32 levels deep"),
    "cycle": ("a: &a {<<: *a}", "32 levels deep"),
    "long number": ("%YAML 1.1\n---\na: 1" + ":1" * 500, "line 3: a number may have at most"),
    "wrong tag": ("a: !!bool maybe", "not readable"),
    "unhashable key": ("? [[1]]\n: 1", "not readable"),
    "unknown version": ("%YAML 1.7\n---\na: 1", "not readable"),
}


@pytest.mark.parametrize("name", INVALID_DOCUMENTS)
def test_invalid_document_is_refused(name):
    content, message = INVALID_DOCUMENTS[name]
    with pytest.raises(UsageError, match=rf"space\.yaml.*{message}"):
        parse_yaml(content, "space.yaml")


def test_merge_keys_within_the_limits_are_expanded():
    document = parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 1e-3}", "space.yaml")
    assert document["b"] == {"x": 1, "y": 0.001}


TEXT = "label: 'Größe\u00a0cm'\nparams:\n  units: [1, 2] # für später\n"
SAVED_FORMS = {
    "Windows-1252": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": TEXT.encode("utf-16"),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "no-break spaces": TEXT.replace(" ", "\u00a0").encode(),
    "tabs": TEXT.replace("  ", "\t").encode(),
    "code fence": f"```yaml\n{TEXT}```\n".replace("\n", "\r\n").encode(),
    "curly quotes": TEXT.replace("'", "\u201c", 1).replace("'", "\u201d").encode(),
}


@pytest.mark.parametrize("name", SAVED_FORMS)
def test_saved_form_has_the_same_values(name, tmp_path):
    (path := tmp_path / "study.yaml").write_bytes(SAVED_FORMS[name])
    assert read_document(path) == {"label": "Größe\u00a0cm", "params": {"units": [1, 2]}}


def test_tabs_beside_spaces_are_refused(tmp_path):
    (path := tmp_path / "space.yaml").write_text("params:\n  a: [1]\n\tb: 2\n")
    with pytest.raises(UsageError, match=r"line 3.*Indent with spaces"):
        read_document(path)
