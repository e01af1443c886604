"""Small faults in the checker's source, and how to put one into a running process."""

import __future__

import ast
import copy
import hashlib
import importlib
import inspect
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from types import CodeType


def both_ways(*pairs):
    return {a: b for pair in pairs for a, b in (pair, pair[::-1])}


ROUNDINGS = {"floor": ["ceil"], "ceil": ["floor"], "rint": ["floor"], "trunc": ["floor", "ceil"]}
NAMES = both_ways(
    *[("min", "max"), ("minimum", "maximum"), ("any", "all"), ("positive", "negative"), ("low", "high")],
    *[("lower", "upper"), ("least", "most"), ("below", "above"), ("active", "inactive")],
)
BUDGETS = {"light": "fine", "short": "fine"}
COMPARISONS = {
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.GtE],
    ast.NotEq: [ast.Lt, ast.Gt],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
}
OPERATORS = both_ways((ast.Add, ast.Sub), (ast.BitAnd, ast.BitOr), (ast.Mult, ast.Div))
IDENTITIES = "abs", "positive", "negative", "nearest", "halved"


def changed(node, **fields):
    other = copy.copy(node)
    vars(other).update(fields)
    return other


def faults(node):
    """The kind of each fault that this node can have, and what then stands in its place."""
    match node:
        case ast.Raise():
            yield "raise", ast.Pass()
        case ast.AugAssign() | ast.Delete() | ast.Break() | ast.Continue() | ast.Expr(ast.Call()):
            yield "statement", ast.Pass()
        case ast.Assign([ast.Subscript() | ast.Attribute()]):
            yield "statement", ast.Pass()
        case ast.If() | ast.IfExp():
            yield "logic", changed(node, test=ast.Constant(False))
        case ast.Compare(ops=ops):
            for k, op in enumerate(ops):
                for other in COMPARISONS.get(type(op), []):
                    yield "comparison", changed(node, ops=[*ops[:k], other(), *ops[k + 1 :]])
        case ast.BoolOp(values=values):
            for k in range(len(values)):
                rest = values[:k] + values[k + 1 :]
                yield "logic", changed(node, values=rest) if len(rest) > 1 else rest[0]
        case ast.UnaryOp(op, operand):
            yield "sign" if isinstance(op, ast.USub) else "logic", operand
        case ast.BinOp(left, op) if type(op) in OPERATORS:
            yield "sign", changed(node, op=OPERATORS[type(op)]())
            yield "term", left
        case ast.List(elts, ast.Load()) if len(elts) > 1:
            for k in range(len(elts)):
                yield "term", changed(node, elts=elts[:k] + elts[k + 1 :])
        case ast.Call(ast.Name(name), [operand]) | ast.Call(ast.Attribute(operand, name), []) if name in IDENTITIES:
            yield "rounding", operand
        case ast.Name("OUTWARD", ast.Load()):
            for ends in "np.floor, np.floor", "np.ceil, np.ceil":
                yield "rounding", ast.parse(ends, mode="eval").body
        case ast.Name(name, ast.Load()) if name in NAMES:
            yield "name", changed(node, id=NAMES[name])
        case ast.Attribute(_, name, ast.Load()):
            yield from (("rounding", changed(node, attr=other)) for other in ROUNDINGS.get(name, []))
            if name in NAMES | BUDGETS:
                yield "name" if name in NAMES else "rounding", changed(node, attr=(NAMES | BUDGETS)[name])
        case ast.Constant(bool(value)):
            yield "constant", ast.Constant(not value)
        case ast.Constant(int(value) | float(value)):
            yield "constant", ast.Constant(0 if value == 1 else value + 1)


def descendants(node):
    """Without messages, annotations and decorators."""
    yield node
    for field, value in () if isinstance(node, ast.Raise | ast.JoinedStr) else ast.iter_fields(node):
        if field not in ("annotation", "returns", "decorator_list") and not isinstance(value, ast.arguments):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from descendants(child)


@dataclass
class Mutant:
    path: Path
    name: str  # of the function or the constant, with its class
    unit: ast.FunctionDef | ast.Assign
    node: ast.AST
    kind: str
    replacement: ast.AST
    key: str  # stays the same until the unit changes

    def __str__(self):
        before, after = (ast.unparse(getattr(node, "test", node))[:90] for node in (self.node, self.replacement))
        return f"{self.path}:{self.node.lineno}:{self.node.col_offset} {before}  ->  {after}"

    def install(self):
        """For good: call it in a process that is thrown away."""
        unit = copy.deepcopy(self.unit, {id(self.node): ast.copy_location(self.replacement, self.node)})
        if "." in self.name:  # super() needs a class around it
            (owner,) = ast.parse("class Owner: pass").body
            unit = changed(owner, body=[unit])
        tree, module = ast.fix_missing_locations(ast.Module([unit], [])), module_of(self.path)
        code = compile(tree, module.__file__, "exec", __future__.annotations.compiler_flag)
        if isinstance(unit, ast.Assign):
            old = getattr(module, self.name)
            for name, user in list(sys.modules.items()):
                if name.startswith("checker.") and vars(user).get(self.name) is old:
                    exec(code, vars(module), vars(user))
            return
        function = module
        for part in self.name.split("."):
            function = vars(function)[part]
            code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
        function = inspect.unwrap(getattr(function, "fget", getattr(function, "func", function)))
        function.__code__ = code


def module_of(path):
    return importlib.import_module(".".join(path.with_suffix("").parts))


def units(path):
    for node in ast.parse(path.read_text()).body:
        match node:
            case ast.FunctionDef(name):
                yield name, node
            case ast.Assign([ast.Name(name)]) if name.isupper():
                yield name, node
            case ast.ClassDef(name):
                yield from ((f"{name}.{f.name}", f) for f in node.body if isinstance(f, ast.FunctionDef))


def mutants(path):
    for name, unit in units(path):
        digest, seen = hashlib.sha256(ast.dump(unit).encode()).hexdigest()[:8], Counter()
        for node in descendants(unit):
            for kind, replacement in faults(node):
                seen[kind] += 1
                yield Mutant(path, name, unit, node, kind, replacement, f"{path}:{name}:{digest}:{kind}:{seen[kind]}")
