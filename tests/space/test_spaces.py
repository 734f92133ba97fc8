import random
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hpo.documents import dump_yaml, parse_yaml
from hpo.errors import UsageError
from hpo.search.declared.encoding import ConfigEncoder
from hpo.search.declared.sampling import sample_random_config
from hpo.space.distributions import get_distributions
from hpo.space.domains import Range
from hpo.space.parameters import get_family
from hpo.space.reader import load_space, parse_space
from hpo.training.config import Config, load_config


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "mine.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_space(str(tmp_path / "mine.yaml"))

    return load


def mlp(*lines):
    return "model: mlp\nparams:\n" + "".join(f"  {line}\n" for line in lines)


def test_numbers_are_numbers_and_real_where_they_should_be(load):
    space = load(mlp("learning_rate: [1e-3, 1E-2]", "keep_prob: {low: 0.5, high: 1}", "epochs: 2"))
    assert space.get_domain("learning_rate", {}).values == (0.001, 0.01)
    assert space.get_domain("keep_prob", {}) == Range(0.5, 1.0)
    assert not load(mlp("input_noise: {low: 0, high: 1}")).get_domain("input_noise", {}).is_integer


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (mlp("widht: 3"), ["widht", "Did you mean width"]),
        (mlp("activation: [relu, swish]"), ["activation", "swish", "'gelu'"]),
        (mlp("depth: {low: 4, high: 2}"), ["depth", "low 4 is above high 2"]),
        (mlp("weight_decay: {low: 0, high: 1, log: true}"), ["weight_decay", "above 0"]),
        (mlp("keep_prob: 0"), ["keep_prob", "greater than 0"]),
        (mlp("keep_prob: .nan"), ["keep_prob", "nan"]),
        (mlp("depth: 1.5"), ["depth", "1.5"]),
        (mlp("depth: true"), ["depth", "true"]),
        (mlp("depth: []"), ["depth", "empty"]),
        (mlp("depth:"), ["depth", "no value"]),
        (mlp("depth: {low: 1}"), ["depth", "`high`"]),
        (mlp("depth: {min: 1, max: 2}"), ["depth", "min", "low, high"]),
        (mlp("depth: 1", "depth: 2"), ["line 4", "duplicate key", "depth"]),
        (mlp("width: [[10, 5]]"), ["width", "1000-500"]),
        (
            mlp("depth: {value: 1, when: {width: 8}}", "width: {value: 8, when: {depth: 1}}"),
            ["cycle"],
        ),
        (mlp("depth: {value: 1, when: {loss: [mse]}}"), ["depth", "unknown parameter 'loss'"]),
        (mlp("loss: [mse]", "depth: {value: 1, when: {loss: [hinge]}}"), ["loss", "hinge"]),
        (mlp("depth: [1, 2]") + "start: [{depth: 3}]", ["start 1", "depth 3", "1, 2"]),
        ("model: rnn\nparams: {}", ["rnn", "linear, mlp, cnn"]),
        ("params: {}", ["model is missing"]),
        ("extends: ../other.yaml", ["extends", "cnn, linear, mlp"]),
        ("model: mlp\nparms: {}", ["parms", "Did you mean params"]),
        ("- a list", ["key: value"]),
        ("model: mlp\nparams: [", ["line 2"]),
        (b"model: \xe9\xff", ["unknown model", "éÿ"]),
        pytest.param("a: " + "[" * 5000, ["nested"], id="deep"),
        pytest.param("#" * 300_000, ["at most"], id="large"),
        ("a: &a [*a]", ["aliases"]),
        pytest.param(
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            ["aliases"],
            id="laughs",
        ),
    ],
)
def test_a_wrong_space_names_the_file_and_the_cause(load, text, words):
    with pytest.raises(UsageError) as error:
        load(text)
    assert all(word in str(error.value) for word in ["mine.yaml", *words]), error.value


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_space_as_windows_saves_it(load, encoding):
    text = mlp("activation: [relu, tanh]")
    assert load(text.replace("relu", "ReLU").replace("\n", "\r\n").encode(encoding)) == load(text)


def test_extending_a_built_in_space(load):
    space = load("extends: mlp\nparams: {width: {low: 16, high: 64}, loss: null}")
    assert space.cases["optimizer"] == load_space("mlp").cases["optimizer"]
    assert not {"loss", "label_smoothing"} & space.cases.keys()
    assert {start["width"] for start in space.starts} == {64}
    assert "width" not in load_space("linear").cases


def test_only_active_parameters_are_sampled():
    space, rng = load_space("mlp"), random.Random(0)
    for params in (sample_random_config(space, rng) for _ in range(200)):
        assert ("lr_decay" in params) == (params["lr_schedule"] == "exponential")
        assert params["learning_rate"] >= 0.02 or params["optimizer"] != "sgd"


words = st.sampled_from(["off", "no", "1e3", "0.5", "null", "a b", "é: #", "2024-01-01", "~"])
numbers = st.floats(1e-9, 1e6).map(lambda value: float(f"{value:.6g}")) | st.integers(1, 10_000)


@st.composite
def domains(draw):
    if draw(st.booleans()):
        return {"choices": draw(st.lists(words | numbers, min_size=1, max_size=4))}
    low, high = sorted([draw(numbers), draw(numbers)])
    step = {"step": draw(st.sampled_from([1, 2, 0.25]))}
    return {"low": low, "high": high} | draw(st.sampled_from([{}, {"log": True}, step]))


@st.composite
def spaces(draw):
    params = {}
    for name in "abcde"[: draw(st.integers(1, 5))]:
        parents = [key for key, entry in params.items() if "choices" in entry]
        params[name] = draw(domains())
        if parents and draw(st.booleans()):
            parent = draw(st.sampled_from(parents))
            params[name]["when"] = {parent: params[parent]["choices"][:1]}
    shuffled = dict(draw(st.permutations(list(params.items()))))
    return parse_space({"model": "own.py:build", "params": shuffled}, "space", Path())


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(spaces() | st.sampled_from(["linear", "mlp", "cnn"]).map(load_space), st.integers(0, 999))
def test_any_space_samples_valid_configs_that_survive_export(tmp_path_factory, space, seed):
    assert parse_space(space.to_document(), "stored", Path()) == space
    rng = random.Random(seed)
    encoder, sampled = ConfigEncoder(space), sample_random_config(space, rng)
    params = encoder.decode(encoder.encode([sampled])[0])
    assert params == sampled
    get_family(space.model).model_validate(params)
    stored = get_distributions(space)
    for name in space.cases:
        domain = space.get_domain(name, params)
        assert params[name] in domain if domain else name not in params
    for name, value in params.items():
        assert stored[name].to_external_repr(stored[name].to_internal_repr(value)) == value

    text = dump_yaml(Config(model=space.model, params=params).model_dump(exclude_unset=True))
    path = tmp_path_factory.getbasetemp() / "config.yaml"
    path.write_text(text, "utf-8")
    readings = [yaml.safe_load(text)["params"], parse_yaml(text, "")["params"]]
    for reading in [*readings, load_config(str(path)).params]:
        assert repr(reading) == repr(params)
