"""A PyTorch module as the ONNX file that a proof can be about."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

from checker.errors import InputError
from checker.readers.vnnlib import Property
from checker.statement.binding import matched
from verifier.atomic import atomic_write
from verifier.files import file_path, writing

if TYPE_CHECKING:
    import torch

Source: TypeAlias = "str | Path | torch.nn.Module"
Sources: TypeAlias = "Source | Mapping[str, Source]"


@contextmanager
def as_files(
    model: Sources, property: Property, proof: Path | None, save: str | Path | None = None, example: Any = None
) -> Iterator[dict[str, Path]]:
    """The file of each network's model. Modules are exported: to `save`, beside the proof, or only for this block.

    Where there are several models, the network's name goes before the suffix, as in `cert.model.plant.onnx`.
    """
    sources, paths = matched(model, property), {}
    with ExitStack() as stack:
        for name, source in sources.items():
            if isinstance(source, str | PathLike):
                paths[name] = Path(source)
                continue
            if save is not None:
                path = file_path(save)
            elif proof is not None:
                path = proof.with_name(proof.name.removesuffix(".gz").removesuffix(".json") + ".model.onnx")
            else:
                path = Path(stack.enter_context(TemporaryDirectory()), "model.onnx")
            paths[name] = path.with_stem(f"{path.stem}.{name}") if len(sources) > 1 else path
            _require_free(paths[name], [Path(file) for file in sources.values() if isinstance(file, str | PathLike)])
            given = example.get(name) if isinstance(example, Mapping) else example
            export(source, _shapes(property, name), given, paths[name])
        yield paths


def _require_free(path: Path, models: list[Path]) -> None:
    if path.suffix != ".onnx":
        raise InputError(f"cannot save the module as {path}: the name must end in .onnx")
    if path.resolve() in (model.resolve() for model in models):
        raise InputError(f"the module would overwrite {path}, which is another of the models")


def _shapes(property: Property, name: str) -> list[tuple[int, ...]]:
    for network in property.networks:
        if network.name == name:
            return [tensor.shape for tensor in network.inputs]
    return [(1, property.formula.inputs)]


def export(module: Any, shapes: list[tuple[int, ...]], example: Any, path: Path) -> None:
    """Writes a copy of the module, in evaluation mode, as one file. Its arguments are `example`, or of `shapes`."""
    import torch

    if not isinstance(module, torch.nn.Module):
        raise InputError(f"a model is a path or a torch.nn.Module, not {type(module).__name__}")
    module = copy.deepcopy(module).cpu().eval()
    dtype = next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)
    if example is None:
        example = tuple(torch.zeros(shape) for shape in shapes)
    parts = example if isinstance(example, tuple) else (example,)
    arguments = tuple(torch.as_tensor(part).detach().to("cpu", dtype) for part in parts)
    try:
        with torch.no_grad():
            module(*arguments)
    except Exception as error:
        tried = ", ".join(str(list(argument.shape)) for argument in arguments)
        raise InputError(f"the module fails on inputs of shape {tried}; give one as example=: {error}") from error
    try:
        with _quietly():
            program = torch.onnx.export(module, arguments, dynamo=True, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"torch cannot export the module: {error.__cause__ or error}") from error
    with writing(path), atomic_write(path) as file:
        file.write(program.model_proto.SerializeToString())  # type: ignore[union-attr]


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own deprecations, and of operators that the module does not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
