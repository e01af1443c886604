"""A counterexample: its input, as a picture if it is one, and the condition that it breaks."""

import base64
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from checker.arithmetic.rational import Rational
from checker.statement.formula import Atom, Formula
from checker.statement.problem import Problem
from verifier.attack.runtime import Runtime
from verifier.explain.markup import Content, Html, aside, code, left_out, section, span, table, tag
from verifier.explain.names import Names
from verifier.sharp import sharp_outputs
from verifier.statement import MAX_TERMS, comparison

MAX_ROWS, MAX_PICTURES = 24, 4
SIDES = 8, 256  # of a picture: the fewest pixels, and the most that are shown
FLAT_PIXELS = 256  # from which a square number of inputs is taken for a picture


def counterexample(point: Rational, names: Names, meanings: dict[str, str], confirmed: bool) -> Content:
    problem, runtime = names.problem, Runtime(names.problem)
    executed, real = runtime.run(point), over_the_reals(problem, runtime, point)
    columns, y = {"Over the reals": real, "In onnxruntime": executed}, np.where(np.isnan(real), executed, real)
    x = runtime.assignment(point, y, range(problem.graph.inputs)).nearest()

    def labelled(kind: str, index: int) -> Content:
        name = names.declared(kind, index)
        return [code(name), " ", meanings.get(name, "")]

    def found(atom: Atom) -> str:
        values = [("Y", j, y[j]) for j in atom.outputs] + [("X", i, x[i]) for i in atom.inputs]
        return ", ".join(f"{names.declared(kind, index)} = {v:.9g}" for kind, index, v in values[:MAX_TERMS])

    atoms = broken(problem.property.formula, x, y)
    wanted = [[code(comparison(atom, names.declared, negated=True)), code(found(atom))] for atom in atoms[:MAX_ROWS]]
    region = np.array([problem.lower, problem.upper], float)
    region[:, [*problem.ties.values]] = np.nan
    inputs = [
        [labelled("X", i), code(f"{x[i]:.9g}"), "tied" if i in problem.ties.values else span(*region[:, i])]
        for i in range(min(len(x), MAX_ROWS))
    ]
    listing: Content = [table(["Input", "Value", "Box of the region"], inputs), left_out(len(x) - MAX_ROWS, "inputs")]
    if drawn := [*pictures(names, x, region)][:MAX_PICTURES]:
        listing = [tag("div", drawn, class_="pictures"), tag("details", tag("summary", "The first values"), listing)]
    results = [
        [labelled("Y", j), *(code(f"{c[j]:.9g}") for c in columns.values())] for j in range(min(len(y), MAX_ROWS))
    ]
    return section(
        "The counterexample",
        tag("h3", "The broken condition" if confirmed else "The condition at stake"),
        tag("p", "At this input the property needs ", "one of these." if len(atoms) > 1 else "this.") if atoms else "",
        table(["Needed", "Found"], wanted)
        if atoms
        else tag("p", "The property forbids this input, whatever the outputs."),
        left_out(len(atoms) - MAX_ROWS, "comparisons"),
        tag("h3", "The input"),
        listing,
        tag("h3", "The outputs"),
        table(["Output", *columns], results),
        left_out(len(y) - MAX_ROWS, "outputs"),
        aside("Values are rounded for this page. The certificate holds the exact input."),
    )


def over_the_reals(problem: Problem, runtime: Runtime, point: Rational) -> np.ndarray:
    """Each model's own outputs, where the problem's graph may have logits. NaN where they are not shown to exist."""
    y = np.full(problem.formula.outputs, np.nan)
    for network in problem.ties.order:
        inputs, own = runtime.spans[network]
        with suppress(OverflowError):
            if ends := sharp_outputs(problem.models[network].graph, runtime.assignment(point, y, inputs)):
                y[own.start : own.stop] = (ends[0] + ends[1]).halved().nearest()
    return y


def broken(formula: Formula, x: np.ndarray, y: np.ndarray) -> list[Atom]:
    """The atoms on outputs of the conjunction that the point meets best."""

    def excess(atom: Atom) -> float:
        terms = [
            float(c) * values[i] for side, values in ((atom.inputs, x), (atom.outputs, y)) for i, c in side.items()
        ]
        value = math.fsum([*terms, float(atom.constant)]) if np.isfinite(terms).all() else math.inf
        return math.nextafter(value, math.inf) if atom.strict else value

    worst = [0.0] * len(formula.cases)
    for number, case in reversed([*enumerate(formula.cases)]):
        distances = [excess(formula.atoms[atom]) for atom in case.atoms]
        distances += [float(limit) - x[index] for index, limit in case.lower.items()]
        distances += [x[index] - float(limit) for index, limit in case.upper.items()]
        worst[number] = max(distances + [min(worst[k] for k in formula.ors[j]) for j in case.ors], default=-math.inf)
    atoms, pending = [], [0]
    while pending:
        case = formula.cases[pending.pop()]
        atoms += [formula.atoms[atom] for atom in case.atoms if formula.atoms[atom].outputs]
        pending += [min(formula.ors[j], key=worst.__getitem__) for j in case.ors]
    return atoms


def pictures(names: Names, x: np.ndarray, region: np.ndarray) -> Iterator[Html]:
    start = 0
    for port in (port for model in names.problem.models for port in model.inputs):
        part = slice(start, start := start + math.prod(port.shape))
        if (image := as_image(x[part], port.shape)) is not None:
            yield picture(image, f'The tensor "{port.name}", from {image.min():.4g} (black) to {image.max():.4g}.')
            change = as_image(x[part] - region[:, part].mean(0), port.shape)
            if change is not None and (most := abs(change).max()) > 0:
                yield picture(change, f"Its difference from the middle of the region, magnified: at most {most:.4g}.")


def as_image(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """[rows, columns, 1 or 3 channels]"""
    lengths = [length for length in shape if length > 1]
    if len(lengths) == 1 and values.size >= FLAT_PIXELS and math.isqrt(values.size) ** 2 == values.size:
        lengths = [math.isqrt(values.size)] * 2
    image = values.reshape(lengths + [1] * (len(lengths) == 2))
    image = image.transpose(1, 2, 0) if image.ndim == 3 and len(image) == 3 else image
    return image if image.ndim == 3 and image.shape[2] in (1, 3) and min(image.shape[:2]) >= SIDES[0] else None


def picture(image: np.ndarray, caption: str) -> Html:
    stride = math.ceil(max(image.shape) / SIDES[1])
    levels = (image[::stride, ::stride] - image.min()) / (np.ptp(image) or 1)
    source = "data:image/png;base64," + base64.b64encode(png((255 * levels).round().astype(np.uint8))).decode()
    return tag("figure", tag("img", src=source, alt=caption[:200]), tag("figcaption", caption))


def png(pixels: np.ndarray) -> bytes:
    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2 if channels == 3 else 0, 0, 0, 0)
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # each begins with its filter, which is none
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )
