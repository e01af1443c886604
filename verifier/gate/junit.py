"""JUnit XML, the report that CI services display."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from checker.errors import Exit
from verifier.gate.results import GateResult
from verifier.gate.wording import inert, lines

_TAGS = {Exit.PROVED: "system-out", Exit.VIOLATED: "failure"}  # all else is an error, and nothing is skipped


def junit_xml(result: GateResult) -> str:
    tags = [_TAGS.get(check.status.exit_code(), "error") for check in result.checks]
    totals = {
        "tests": str(len(tags)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "time": f"{result.seconds:.3f}",
    }
    root, manifest = Element("testsuites", totals), inert(str(result.manifest))
    suite = SubElement(root, "testsuite", totals, name=manifest, skipped="0")
    for check, tag, name in zip(result.checks, tags, _unique([inert(c.name) for c in result.checks]), strict=True):
        case = SubElement(suite, "testcase", name=name, classname=manifest, time=f"{check.seconds:.3f}")
        said = lines(check)
        SubElement(case, tag, {} if check.passed else {"type": check.status, "message": said[0]}).text = "\n".join(said)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _unique(names: list[str]) -> list[str]:
    """GitLab drops a case whose name it has seen, even a failing one."""
    taken: dict[str, None] = {}
    copies: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate in taken:
            copies[name] = copies.get(name, 1) + 1
            candidate = f"{name} ({copies[name]})"
        taken[candidate] = None
    return list(taken)
