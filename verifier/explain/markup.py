"""HTML in which every plain string is text."""

from collections.abc import Iterable, Sequence
from html import escape

from checker.command import printable

MAX_TEXT = 1000  # characters of one string, since a user's name may be of any length


class Html(str):
    """Markup that is ready. It comes only from `tag`, and from this package's own constants."""


Content = str | Iterable["Content"]


def markup(content: Content) -> str:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return escape(printable(content[:MAX_TEXT])) + "…" * (len(content) > MAX_TEXT)
    return "".join(map(markup, content))


def tag(element: str, /, *content: Content, **attributes: object) -> Html:
    """In an attribute's name, a final underscore is dropped and the others become hyphens."""
    listed = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(str(v))}"' for key, v in attributes.items())
    return Html(f"<{element}{listed}>" + ("" if element in ("img", "meta") else f"{markup(content)}</{element}>"))


def section(heading: str, *content: Content) -> Html:
    return tag("section", tag("h2", heading), *content)


def aside(*content: Content) -> Html:
    return tag("p", *content, class_="aside")


def code(text: str) -> Html:
    return tag("code", text)


def span(low: float, high: float) -> Html:
    return tag("code", f"[{low + 0.0:.5g}, {high + 0.0:.5g}]", class_="whole")


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]]) -> Html:
    head = tag("thead", tag("tr", (tag("th", heading) for heading in headings)))
    body = tag("tbody", (tag("tr", (tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body), class_="scrolls")


def facts(pairs: Iterable[tuple[str, Content]]) -> Html:
    return tag("dl", ((tag("dt", term), tag("dd", value)) for term, value in pairs))


def left_out(count: int, noun: str) -> Content:
    return aside(f"{count:,} more {noun} are not shown.") if count > 0 else ""


def rounded(value: float) -> str:
    return f"{value + 0.0:.6g}"
