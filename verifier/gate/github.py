"""What GitHub Actions displays: a step's summary, and its error annotations."""

from collections import Counter
from html import escape
from pathlib import Path

from checker.command import counted
from verifier.files import writing
from verifier.gate.results import CheckResult, GateResult
from verifier.gate.wording import MAX_CHARACTERS, inert, lines

MAX_SUMMARY = 2**20  # bytes; GitHub drops a longer one whole
LAST_LINE = 200  # bytes, kept free to say what is left out
MAX_ANNOTATIONS = 10  # that GitHub shows of one step


def append_summary(path: Path, result: GateResult) -> None:
    with writing(path), path.open("ab") as file:
        file.write(summary(result, MAX_SUMMARY - path.stat().st_size))


def summary(result: GateResult, room: int) -> bytes:
    """In Markdown, with the failures first. The user's text stands only in HTML code, where no Markdown is read."""
    checks = result.worst_first()
    counts = ", ".join(f"{count:,} {status}" for status, count in Counter(check.status for check in checks).items())
    parts = [f"\n## nnproof {result.headline()}\n\n<p>{_code(str(result.manifest))}: {counts}</p>\n\n".encode()]
    room -= len(parts[0]) + LAST_LINE
    if room < 0:
        return b""
    for shown, section in enumerate(map(_section, checks)):
        room -= len(section)
        if room < 0:
            parts.append(f"Left out for lack of room: {counted(len(checks) - shown, 'check')}.\n".encode())
            break
        parts.append(section)
    return b"".join(parts)


def _section(check: CheckResult) -> bytes:
    heading = f"{'✅' if check.passed else '❌'} <b>{check.status}</b> {_code(check.name)} ({check.seconds:.2f} s)"
    body = escape("\n".join(line for line in lines(check) if line.strip()))  # a blank line would end the HTML
    opened = "" if check.passed else " open"
    return f"<details{opened}><summary>{heading}</summary>\n<pre>{body}</pre>\n</details>\n\n".encode()


def _code(text: str) -> str:
    return f"<code>{escape(inert(text[:MAX_CHARACTERS]))}</code>"


def annotations(result: GateResult) -> list[str]:
    """Workflow commands, one to a line."""
    failed = [check for check in result.worst_first() if not check.passed][:MAX_ANNOTATIONS]
    return [
        f"::error title=nnproof gate {check.status}::"
        + "%0A".join(line.replace("%", "%25") for line in (inert(check.name), *lines(check)))
        for check in failed
    ]
