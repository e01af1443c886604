"""JUnit XML, the report that CI services display."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Case:
    name: str
    seconds: float
    problem: Literal["failure", "error"] | None
    type: str
    message: str


def junit_xml(suite_name: str, cases: Sequence[Case]) -> bytes:
    totals = {
        "tests": str(len(cases)),
        "failures": str(sum(case.problem == "failure" for case in cases)),
        "errors": str(sum(case.problem == "error" for case in cases)),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=_text(suite_name), skipped="0")
    for case, name in zip(cases, _unique([_text(case.name) for case in cases]), strict=True):
        element = SubElement(suite, "testcase", name=name, classname=_text(suite_name), time=f"{case.seconds:.3f}")
        message = _text(case.message)
        if case.problem is None:
            SubElement(element, "system-out").text = message
        else:
            SubElement(element, case.problem, type=case.type, message=message).text = message
    indent(root)
    return tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _text(text: str) -> str:
    """Spell out the characters that XML cannot hold even as references."""
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)


def _unique(names: list[str]) -> list[str]:
    """GitLab drops a case whose name it has seen, even a failing one."""
    taken: dict[str, None] = {}
    for name in names:
        candidate, copy = name, 1
        while candidate in taken:
            copy += 1
            candidate = f"{name} ({copy})"
        taken[candidate] = None
    return list(taken)
