"""Nesting several .keras files in one, whose output is the weighted sum of theirs.

This works on the entries of the documented file format: config.json, the weights' HDF5 file and
the assets. Loading and saving the members with Keras would take seconds of a run's time budget.
"""

import functools
import io
import itertools
import json
import zipfile
from collections.abc import Sequence
from typing import Any

import h5py

from hpo.data.dataset import Array
from hpo.schema import SCHEMA_ENTRY, Schema

type Config = dict[str, Any]

_CONFIG = "config.json"
_METADATA = "metadata.json"
_WEIGHTS = "model.weights.h5"
_ASSETS = "assets/"


def join_archives(
    archives: Sequence[bytes], weights: Array, decision_weights: Array | None
) -> bytes:
    """`archives` are functional models with equal inputs. `weights` has their outputs' dtype."""
    members = [zipfile.ZipFile(io.BytesIO(archive)) for archive in archives]
    configs = [_read_config(member, index) for index, member in enumerate(members)]
    factors = None if decision_weights is None else tuple(decision_weights.tolist())
    schema = Schema.model_validate_json(members[0].read(SCHEMA_ENTRY))
    schema = schema.model_copy(update={"decision_weights": factors})
    file, weights_file = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(file, "w") as joined:
        joined.writestr(_METADATA, members[0].read(_METADATA))
        joined.writestr(_CONFIG, json.dumps(_nest_configs(configs, weights, schema.outputs)))
        with h5py.File(weights_file, "w") as target:
            target.create_group("vars")
            for index, member in enumerate(members):
                # Keras addresses a layer's state by its class and its rank among those.
                path = f"layers/functional_{index}" if index else "layers/functional"
                with h5py.File(io.BytesIO(member.read(_WEIGHTS))) as source:
                    source.copy(source["/"], target, path)
                for name in member.namelist():
                    if name.startswith(_ASSETS):
                        nested_name = f"{_ASSETS}{path}/{name.removeprefix(_ASSETS)}"
                        joined.writestr(nested_name, member.read(name))
        joined.writestr(_WEIGHTS, weights_file.getbuffer())
        joined.writestr(SCHEMA_ENTRY, schema.model_dump_json())
    return file.getvalue()


def _read_config(member: zipfile.ZipFile, index: int) -> Config:
    """Shared objects are identified by memory address, which two workers may both have used."""

    def qualify_id(config: Config) -> Config:
        if "shared_object_id" in config:
            config["shared_object_id"] = f"{index}:{config['shared_object_id']}"
        return config

    config: Config = json.loads(member.read(_CONFIG), object_hook=qualify_id)
    return config


def _nest_configs(members: list[Config], weights: Array, output_count: int) -> Config:
    graph = members[0]["config"]
    inputs = {
        layer["name"]: layer for layer in graph["layers"] if layer["class_name"] == "InputLayer"
    }
    layers = list(inputs.values())
    dtype = weights.dtype.name
    names = (name for index in itertools.count() if (name := f"ensemble_{index}") not in inputs)

    def apply_layer(layer: Config, *args: Any) -> Config:
        name = next(names)
        node = {"args": args, "kwargs": {}}
        config = layer["config"] | {"name": name}
        layers.append(layer | {"config": config, "name": name, "inbound_nodes": [node]})
        return _describe_tensor(name, [None, output_count], dtype)

    def describe_inputs(structure: Any) -> Any:
        if isinstance(structure, dict):
            return {key: describe_inputs(value) for key, value in structure.items()}
        if not isinstance(structure[0], str):
            return list(map(describe_inputs, structure))
        config = inputs[structure[0]]["config"]
        return _describe_tensor(config["name"], config["batch_shape"], config["dtype"])

    arguments, terms = describe_inputs(graph["input_layers"]), []
    for member, weight in zip(members, weights.tolist(), strict=True):
        factor = {"class_name": "__numpy__", "config": {"value": [weight], "dtype": dtype}}
        terms.append(
            apply_layer(_describe_operation("Multiply"), apply_layer(member, arguments), factor)
        )
    total = functools.reduce(functools.partial(apply_layer, _describe_operation("Add")), terms)
    return members[0] | {
        "config": {
            "name": "ensemble",
            "trainable": True,
            "layers": layers,
            "input_layers": graph["input_layers"],
            "output_layers": total["config"]["keras_history"],
        }
    }


def _describe_operation(class_name: str) -> Config:
    return {
        "module": "keras.src.ops.numpy",
        "class_name": class_name,
        "config": {},
        "registered_name": class_name,
    }


def _describe_tensor(layer_name: str, shape: list[int | None], dtype: str) -> Config:
    config = {"shape": shape, "dtype": dtype, "keras_history": [layer_name, 0, 0]}
    return {"class_name": "__keras_tensor__", "config": config}
