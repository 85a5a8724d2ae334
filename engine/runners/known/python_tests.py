"""Tells whether a Python module, or what an edit adds to tests, runs code as it is imported."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from engine.runners.runner import NewTests

# The watch on a test's process would not see what is done through these.
_REACHES_OUT = re.compile(
    r"\b(?:request|pytestconfig|_pytest|gc|inspect|ctypes|atexit|signal|threading|subprocess"
    r"|settrace|setprofile|exec|eval|__import__|__code__|__defaults__)\b"
)
_UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)
_MAIN_GUARD = "__name__ == '__main__'"
_USUAL_BASES = ("TestCase", "unittest.TestCase")


def new_tests(old_text: str, new_text: str) -> NewTests | None:
    """Return None unless the edit only adds tests, imports and constants.

    What an old test did, and does no more, may be what a later one fails by.
    """
    try:
        old, new = ast.parse(old_text).body, ast.parse(new_text).body
        if not _is_kept(old, new) or _takes_an_old_name(old, new):
            return None
        added = list(_added(old, new))
        if not all(map(_is_inert, added)) or any(map(_reaches_out, added)):
            return None
    except _UNREADABLE:
        return None
    nodes = [node for statement in added for node in ast.walk(statement)]
    return NewTests(
        functions=frozenset(node.name for node in nodes if isinstance(node, ast.FunctionDef)),
        imports=frozenset(word for node in nodes for word in _imported_words(node)),
    )


def imports_if_inert(text: str) -> frozenset[str] | None:
    """Return the words of what a module imports, or None if it does more than define things."""
    try:
        body = ast.parse(text).body
        if not all(map(_only_defines, body)):
            return None
    except _UNREADABLE:
        return None
    nodes = (node for statement in body for node in ast.walk(statement))
    return frozenset(word for node in nodes for word in _imported_words(node))


def _only_defines(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(targets=[ast.Name()]) | ast.AnnAssign(target=ast.Name()):
            return _calls_nothing(statement)
        case ast.FunctionDef(args=arguments, decorator_list=[]):
            return _calls_nothing(arguments)
        case ast.ClassDef(bases=[], keywords=[], decorator_list=[], body=body):
            return all(map(_only_defines, body))
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.Expr) and _is_inert(statement)


def _is_kept(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> bool:
    """Return whether the old statements are all there, in order. An import may name more."""
    rest = iter(new)
    return all(any(_is_within(statement, each) for each in rest) for statement in old)


def _is_within(old: ast.stmt, new: ast.stmt) -> bool:
    match old, new:
        case ast.ClassDef() as first, ast.ClassDef() as second:
            return _heading(first) == _heading(second) and _is_kept(first.body, second.body)
        case ast.ImportFrom() as narrow, ast.ImportFrom() as wide:
            has_names = set(map(ast.dump, narrow.names)) <= set(map(ast.dump, wide.names))
            return (narrow.module, narrow.level) == (wide.module, wide.level) and has_names
    return ast.dump(old) == ast.dump(new)


def _takes_an_old_name(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> bool:
    """A new definition of a name replaces an old test, or something that one uses."""
    before = _definitions(old)
    nodes = (node for statement in old for node in ast.walk(statement))
    old_names = {*before, *(node.id for node in nodes if isinstance(node, ast.Name))}
    if not old_names.isdisjoint(_definitions(new) - before):
        return True
    old_classes = _classes_by_heading(old)
    return any(
        _takes_an_old_name(old_classes[_heading(each)].body, each.body)
        for each in new
        if isinstance(each, ast.ClassDef) and _heading(each) in old_classes
    )


def _classes_by_heading(body: Sequence[ast.stmt]) -> dict[tuple[str, ...], ast.ClassDef]:
    return {_heading(each): each for each in body if isinstance(each, ast.ClassDef)}


def _definitions(body: Sequence[ast.stmt]) -> Counter[str]:
    """Count how often each name is defined. The same import counts once."""
    names = []
    imports: set[tuple[str | None, str, str | None]] = set()
    for statement in body:
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.append(statement.name)
            case ast.Assign(targets=[ast.Name(id=name)]):
                names.append(name)
            case ast.Import() | ast.ImportFrom():
                module = getattr(statement, "module", None)
                imports.update((module, each.name, each.asname) for each in statement.names)
    return Counter([*names, *(alias or name for _, name, alias in imports)])


def _added(old: Sequence[ast.stmt], new: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    known = {ast.dump(statement) for statement in old}
    old_classes = _classes_by_heading(old)
    for statement in new:
        if isinstance(statement, ast.ClassDef) and _heading(statement) in old_classes:
            yield from _added(old_classes[_heading(statement)].body, statement.body)
        elif ast.dump(statement) not in known:
            yield statement


def _heading(node: ast.ClassDef) -> tuple[str, ...]:
    return node.name, *map(ast.dump, [*node.bases, *node.keywords, *node.decorator_list])


def _is_inert(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import() | ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
        case ast.ImportFrom(names=names):
            return names[0].name != "*"
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return name.isupper() and _calls_nothing(value)
        case ast.If(test=test, orelse=[]):
            return ast.unparse(test) == _MAIN_GUARD
        case ast.FunctionDef(name=name, args=arguments, returns=returns, decorator_list=marks):
            evaluated = [arguments, *filter(None, [returns])]
            is_plain = all(map(_calls_nothing, evaluated)) and all(map(_is_mark, marks))
            return name.startswith("test") and is_plain
        case ast.ClassDef(bases=bases, keywords=[], decorator_list=marks, body=body):
            has_usual_bases = all(ast.unparse(base) in _USUAL_BASES for base in bases)
            return has_usual_bases and all(map(_is_mark, marks)) and all(map(_is_inert, body))
    return False


def _is_mark(decorator: ast.expr) -> bool:
    """A mark's condition is left out, since pytest evaluates one that is given as text."""
    is_usual = re.match(r"(?:pytest\.)?mark\.(?!skipif|xfail)\w+", ast.unparse(decorator))
    return bool(is_usual) and _calls_nothing(decorator)


def _calls_nothing(node: ast.AST) -> bool:
    for inner in ast.walk(node):
        if isinstance(inner, ast.comprehension | ast.NamedExpr | ast.Starred):
            return False
        is_call = isinstance(inner, ast.Call)
        if is_call and not re.match(r"(?:pytest\.)?(?:mark\.\w+|param)\(", ast.unparse(inner)):
            return False
    return True


def _reaches_out(statement: ast.stmt) -> bool:
    return _REACHES_OUT.search(ast.unparse(statement)) is not None


def _imported_words(node: ast.AST) -> list[str]:
    match node:
        case ast.ImportFrom(module=str(name)) | ast.alias(name=name):
            return name.split(".")
    return []
