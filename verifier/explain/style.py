"""The page's style sheet."""

from verifier.explain.markup import Html

STYLE = Html("""
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --faint: #57606a; --line: #d0d7de; --panel: #f4f6f8;
  --good: #116329; --bad: #b3261e; --doubt: #8a5a00; --input: #1f6fc5; --neuron: #c96a00; --other: #7d8590; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161c; --ink: #e3e8ee; --faint: #9aa4b0; --line: #39424d; --panel: #1c222a;
    --good: #5ed07a; --bad: #ff8a80; --doubt: #e8b84a; --input: #5ca7f7; --neuron: #f0a04b; --other: #8b949e; }
}
* { box-sizing: border-box; }
body { margin: 0 auto; padding: 1.5rem 1rem 3rem; max-width: 52rem; background: var(--page); color: var(--ink);
  font: 1rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
header { border-left: .4rem solid var(--tone); background: var(--panel); padding: .8rem 1rem; --tone: var(--doubt); }
header.proved { --tone: var(--good); }
header.violated, header.rejected { --tone: var(--bad); }
h1 { margin: 0; font-size: 1.7rem; color: var(--tone); }
header p { margin: .3rem 0 0; }
h2 { margin: 2.2rem 0 .6rem; font-size: 1.25rem; border-bottom: 1px solid var(--line); }
h3 { margin: 1.3rem 0 .3rem; font-size: 1rem; }
code { font: .9em ui-monospace, monospace; }
.aside, figcaption, dt, th { color: var(--faint); }
.aside, figcaption { font-size: .9rem; }
ul { margin: .2rem 0; padding-left: 1.2rem; }
.claim { background: var(--panel); padding: .4rem 1rem .7rem; }
.claim p { margin: .4rem 0 0; font-weight: 600; }
.tree, .tree ul { list-style: none; margin: 0; padding: 0; }
.tree ul { padding-left: .7rem; border-left: 1px solid var(--line); margin-left: .15rem; }
.tree li { margin: .25rem 0; min-width: 15rem; }
summary { cursor: pointer; color: var(--input); }
dl { display: grid; grid-template-columns: minmax(5.5rem, max-content) minmax(55%, 1fr); gap: .25rem 1rem; }
dd, dd p { margin: 0; }
.whole { white-space: nowrap; }
.scrolls { overflow-x: auto; margin: .6rem 0; }
table { border-collapse: collapse; font-size: .95rem; font-variant-numeric: tabular-nums; overflow-wrap: break-word; }
th, td { text-align: left; vertical-align: top; padding: .2rem 1.1rem .2rem 0; border-bottom: 1px solid var(--line); }
figure { margin: 1rem 0; }
.pictures { display: flex; flex-wrap: wrap; gap: 0 1rem; }
.pictures figure { flex: 1 1 9rem; max-width: 16rem; }
img { width: 100%; image-rendering: pixelated; border: 1px solid var(--line); }
svg { width: 100%; max-width: 34rem; height: auto; display: block; font-size: 12px; }
svg text { fill: var(--faint); }
.input { fill: var(--input); color: var(--input); }
.neuron { fill: var(--neuron); color: var(--neuron); }
.other { fill: var(--other); color: var(--other); }
.region { fill: var(--input); stroke: var(--ink); stroke-width: .4; }
""")
