"""Checks a certificate, and writes its page."""

import io
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from checker.check import Check, check_proof
from checker.cli import finding
from checker.command import counted
from checker.errors import InputError, Rejected
from checker.format.stream import Reader
from checker.readers.files import open_binary, reading
from checker.report import Outcome, Report
from checker.statement.binding import Files
from checker.statement.stated import scope
from checker.version import VERSION
from checker.workers import workers
from verifier.explain.charts import Regions, depths
from verifier.explain.markup import Content, Html, aside, code, facts, left_out, section, tag
from verifier.explain.names import Names, comments
from verifier.explain.shape import Shape
from verifier.explain.style import STYLE
from verifier.explain.tree import Tree
from verifier.files import file_path
from verifier.model_files import model_files
from verifier.outputs import require_apart, write_text
from verifier.statement import Phrase, restate

MAX_NOTES, MAX_BLOCKS = 12, 8
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
REAL = "the model over the real numbers, with its stored weights; a runtime's rounding is not covered"
CLAIMS = {
    "unsat": "The certificate claims that this is true.",
    "sat": "The certificate claims that this is false, and gives a counterexample.",
    "empty-region": "The certificate claims that no input is in the region, so that this says nothing.",
}
TRUST = (
    (
        "Trusted",
        "The package checker, with its readers of ONNX and VNN-LIB; Python, NumPy, and the onnx, protobuf and pydantic "
        "parsers; SHA-256; and that BLAS multiplies small integers exactly.",
    ),
    (
        "Not trusted",
        "The search, its solvers, and any rounded result. The checker computes every bound of the certificate again.",
    ),
    (
        "Up to you",
        "That the property says what you mean, and that the files below are yours. Anyone can edit a page, so run "
        "check-proof yourself.",
    ),
)


def explain_proof(
    certificate: str | Path,
    page: str | Path,
    *,
    model: Files | None = None,
    property: str | Path | None = None,
    output: str | Sequence[str] | None = None,
    threads: int | None = None,
) -> Report:
    """Does what `check_proof` does, and writes one self-contained HTML page, also for a rejected certificate."""
    certificate, page = Path(certificate), file_path(page)
    require_apart(page, [certificate])
    if certificate.exists() and not certificate.is_file():
        raise InputError(f"{certificate} is not a regular file, and has to be read twice")
    report = check_proof(certificate, model=model, property=property, output=output, threads=threads, memory=None)
    with np.errstate(all="ignore"):
        sections = [] if report.property_sha256 is None else _sections(certificate, report)
    outcome, sentence = report.outcome.replace("-", " ").capitalize(), finding(report)
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{outcome}: {certificate.name}"),
        tag("style", STYLE),
    ]
    verdict = tag(
        "header", tag("h1", outcome), tag("p", sentence[:1].upper() + sentence[1:], "."), class_=report.outcome
    )
    trust = section("What is trusted", facts(TRUST))
    body = tag("body", verdict, tag("main", sections[:2], trust, _files(certificate, report), sections[2:]))
    inputs = [file for read in report.models for file in model_files(read.path)] + [report.property or certificate]
    write_text(page, "<!DOCTYPE html>\n" + tag("html", tag("head", head), body, lang="en") + "\n", inputs)
    return report


def _sections(certificate: Path, report: Report) -> list[Content]:
    """Of a certificate whose files are the ones that it records."""
    models, property = {read.network: read.path for read in report.models}, cast(Path, report.property)
    with reading(certificate), open_binary(certificate) as stream, workers(1) as pool:
        reader = Reader(io.TextIOWrapper(cast(BinaryIO, stream), "utf-8-sig", newline=""))
        check = Check(reader.header(), models, property, pool, np.asarray)
        names, (opening, meanings) = Names(check.problem), comments(property)
        sections: list[Content] = [_claim(check, names, opening, meanings)]
        if check.header.claim == "sat":
            from verifier.explain.counterexample import counterexample  # which loads onnxruntime

            with suppress(Rejected, OverflowError):  # a point that is none, as the report says
                sections.append(counterexample(check.point(), names, meanings, report.outcome is Outcome.VIOLATED))
            return sections
        shape = Shape(names)
        shape.read(reader.steps())
        regions = Regions(shape, names).shown()
        sections.append([_shape(shape, names, report), regions and section("The regions of the input splits", regions)])
        return sections + ([section("The whole proof", Tree(shape, names, check).shown())] if shape.small else [])


def _claim(check: Check, names: Names, opening: list[str], meanings: dict[str, str]) -> Html:
    header, statement = check.header, restate(check.problem.property.formula, names.declared)

    def listed(phrases: Sequence[Phrase]) -> Html:
        return tag("ul", (tag("li", [f"{p.text}:", listed(p.parts)] if p.parts else code(p.text)) for p in phrases))

    halves = statement.region, statement.guarantee
    said = (
        [tag("p", half.text.capitalize() if half is halves[0] else half.text, ":"), listed(half.parts)]
        for half in halves
    )
    shown = [*meanings.items()]
    shown = shown if len(shown) <= MAX_NOTES else shown[: MAX_NOTES // 2] + shown[-MAX_NOTES // 2 :]
    notes = [
        tag("h3", "Comments in the property, which are not checked"),
        tag("p", " ".join(opening[:MAX_NOTES])),
        facts(shown),
        left_out(len(meanings) - len(shown), "comments"),
    ]
    semantics = [("semantics", REAL)] if header.semantics == "real" else scope(check.problem.errors)
    return section(
        "The claim",
        tag("div", said, class_="claim"),
        tag("p", CLAIMS.get(header.claim, f"The certificate's claim is {header.claim}.")),
        *(tag("p", f"{label.capitalize()}: {text}.") for label, text in semantics),
        notes if opening or meanings else "",
    )


def _shape(shape: Shape, names: Names, report: Report) -> Html:
    by_block: Counter[str] = Counter()
    blocks = [*names.blocks, "no block"]
    for variable, count in shape.splits.items():
        block = names.block_of(variable)
        by_block[blocks[block] if block else "the inputs"] += count
    splits = [f"{count:,} in {name[:60]}" for name, count in by_block.most_common(MAX_BLOCKS)]
    depth = max((depth for depth, _ in shape.depths), default=0)
    size = [counted(shape.nodes, "node"), *[counted(report.leaves, "leaf", "leaves")] * bool(report.leaves)]
    size += [counted(shape.lemmas, "lemma")] * bool(shape.lemmas) + [f"depth {depth:,}"]
    rows = [
        ("Tree", ", ".join(size)),
        ("Splits", ", ".join(splits + ["…"] * (len(by_block) > MAX_BLOCKS)) or "none"),
        ("Steps", ", ".join(f"{count:,} {rule}" for rule, count in shape.steps.most_common()) or "none"),
    ]
    idea = "A proof cuts the region into parts, and shows at each leaf that its part holds no violation."
    return section("The shape of the proof", tag("p", idea), facts(rows), depths(shape))


def _files(certificate: Path, report: Report) -> Html:
    def file(path: Path, sha256: str | None) -> Content:
        return [code(path.name), aside("SHA-256 ", code(sha256)) if sha256 else ""]

    rows: list[tuple[str, Content]] = [("Certificate", code(certificate.name))]
    rows += [(f"Model {read.network}", file(read.path, read.sha256)) for read in report.models[:MAX_NOTES]]
    rows += [("Property", file(report.property, report.property_sha256))] if report.property else []
    rows += [("Outputs", code(", ".join(report.outputs)))] if report.outputs else []
    arithmetic = f", in exact arithmetic ({' and '.join(report.arithmetic)})" if report.arithmetic else ""
    return section(
        "The files", facts([*rows, ("Checked", f"by nnproof {VERSION} as this page was written{arithmetic}")])
    )
