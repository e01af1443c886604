"""Which model each network of a property is, and whether it is as the property declares it."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx import NodeProto

from checker.errors import InputError
from checker.readers.model import Model, read_model
from checker.readers.vnnlib import Property

if TYPE_CHECKING:
    from checker.readers.networks import Network

Files = str | Path | Mapping[str, str | Path]  # one model, or one for each network's name


def tensor_names(output: str | Sequence[str] | None) -> list[str]:
    return [output] if isinstance(output, str) else list(output or ())


def file_names(property: Property) -> list[str]:
    """For each network, the name under which its model is given. The one network of VNN-LIB 1.0 is called ""."""
    return [network.equal_to or network.name for network in property.networks] or [""]


def by_network(files: Files, property: Property) -> dict[str, Path]:
    return {name: Path(file) for name, file in matched(files, property).items()}


def matched(given: Any, property: Property) -> dict[str, Any]:
    """One model or a mapping of them, as a mapping in the property's order."""
    names = [*dict.fromkeys(file_names(property))]
    if not isinstance(given, Mapping):
        given = {names[0]: given}
    elif names == [""] and len(given) == 1:  # VNN-LIB 1.0 has no name to compare
        given = {"": next(iter(given.values()))}
    if given.keys() != set(names):
        wanted = "one model" if names == [""] else f"a model for each of {names}, as --network NAME=FILE"
        raise InputError(f"the property needs {wanted}, and has them for {list(given)}")
    return {name: given[name] for name in names}


def read_models(paths: Mapping[str, Path], property: Property, outputs: Sequence[str] | None) -> list[Model]:
    """One for each network. Its outputs are the network's hidden tensors, and then `outputs` or the file's own."""

    @cache
    def read(path: Path, hidden: tuple[str, ...]) -> Model:
        if not hidden:
            return read_model(path, outputs or None)
        return read_model(path, [*hidden, *(outputs or [tensor.name for tensor in read(path, ()).outputs])])

    hidden = [tuple(str(tensor.node_output) for tensor in network.hidden) for network in property.networks] or [()]
    return [read(paths[name], names) for name, names in zip(file_names(property), hidden, strict=True)]


def require_fit(models: Sequence[Model], property: Property) -> None:
    if not property.networks:
        graph, formula = models[0].graph, property.formula
        _require_count("the property", "input", formula.inputs, graph.inputs)
        _require_count("the property", "output", formula.outputs, graph.outputs)
        return
    named = {network.name: model for network, model in zip(property.networks, models, strict=True)}
    for network in property.networks:
        _require_tensors(network, named[network.name])
        if (other := network.isomorphic_to) and _structure(named[network.name]) != _structure(named[other]):
            raise InputError(f"{network.name} is declared isomorphic-to {other}, but more than their weights differ")


def _require_count(who: str, what: str, declared: int, actual: int) -> None:
    if declared != actual:
        raise InputError(f"{who} declares {declared} {what}{'s' * (declared != 1)}, but the model has {actual}")


def _require_tensors(network: "Network", model: Model) -> None:
    who = f"the network {network.name}"
    _require_count(who, "input tensor", len(network.inputs), len(model.inputs))
    _require_count(who, "output tensor", len(network.outputs), len(model.outputs) - len(network.hidden))
    for declared, actual in zip(network.tensors, (*model.inputs, *model.outputs), strict=True):
        if _unbatched(declared.shape) != _unbatched(actual.shape) or declared.element_type not in (
            "real",
            actual.dtype.name,
        ):
            raise InputError(
                f"{who} declares {declared.name} as {declared.element_type} {list(declared.shape)}, "
                f"but the model's {actual.name} is {actual.dtype} {list(actual.shape)}"
            )


def _unbatched(shape: tuple[int, ...]) -> list[int]:
    """Published queries leave out the batch axis."""
    return [*dropwhile(lambda length: length == 1, shape)]


def _structure(model: Model) -> list[object]:
    """The graph, without its weights' values and its names. Tensors are numbered as the nodes come to them."""
    graph = model.proto.graph
    weights = {tensor.name: (tensor.data_type, list(tensor.dims)) for tensor in graph.initializer}
    numbers = {tensor.name: number for number, tensor in enumerate(model.inputs)}

    def attributes(node: NodeProto) -> dict[str, object]:
        return {a.name: (a.t.data_type, list(a.t.dims)) if a.HasField("t") else a for a in node.attribute}

    def tensors(names: Sequence[str]) -> list[object]:
        return [weights.get(name) or numbers.setdefault(name, len(numbers)) for name in names]

    return [(n.domain, n.op_type, attributes(n), tensors(n.input), tensors(n.output)) for n in graph.node]
