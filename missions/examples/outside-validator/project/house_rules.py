"""A validator: in the Python files that a change touches, every function has a docstring."""

import ast
import json
import re
import sys
from pathlib import Path

case = json.load(sys.stdin)  # goal, task, prompt, base, commit, diff, checks, worker
findings = [
    {"severity": "blocker", "file": file, "line": node.lineno, "message": "Add a docstring."}
    for file in re.findall(r"^\+\+\+ b/(.+\.py)\t?$", case["diff"], re.MULTILINE)
    for node in ast.walk(ast.parse(Path(file).read_bytes()))  # it runs in the commit's checkout
    if isinstance(node, ast.FunctionDef) and not ast.get_docstring(node)
]
summary = f"Functions without a docstring: {len(findings)}."
verdict = "fail" if findings else "pass"
print(json.dumps({"verdict": verdict, "summary": summary, "findings": findings}))
