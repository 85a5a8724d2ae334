"""Which files count as a judge's program. One too many hides the change from its judge."""

import json

import pytest

from engine.gate.judge_programs import program_files
from engine.workspace.store import Store

FILES = {
    "calc.py": "",
    "judge.py": "import calc",
    "judge.sh": ". ./lib.sh\npython calc.py",
    "lib.sh": "",
    "tools/run.sh": 'python "$(dirname "$0")/ask.py"\ngrep rm tools/deploy.sh',
    "tools/ask.py": "import rules, calc",
    "tools/rules.py": "",
    "tools/deploy.sh": "",
    "package.json": json.dumps({"scripts": {"judge": "node judge.js", "start": "node app.js"}}),
    "tools/package.json": json.dumps({"scripts": {"a": "npm run b", "b": "npm run a; ./ask.py"}}),
    "tools/main.go": "",
    "Justfile": "",
    "Taskfile.yml": "",
    "review.mk": "include rules.mk\nall:\n\tpython calc.py",
    "rules.mk": "",
    "judge.js": "",
    "app.js": "",
}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python judge.py calc.py", "judge.py"),
        ("X=1 timeout 5 python3 -u ./judge.py", "judge.py"),
        ("python -m judge", "judge.py"),
        ("bash -c 'python judge.py'", "judge.py"),
        ("./judge.sh", "judge.sh lib.sh"),
        ("sh tools/run.sh", "tools/run.sh tools/ask.py tools/rules.py"),
        ("cd tools && python ask.py", "tools/ask.py tools/rules.py"),
        ("npm run judge", "package.json judge.js"),
        ('said="$(python judge.py)"; echo "$said"', "judge.py"),
        ("if calc.py; then true; fi", ""),
        ("grep -q x calc.py && cat app.js", ""),
        ("python -c 'print(open(\"./calc.py\").read())'", ""),
        ("node -e 'require(\"./app.js\")'", ""),
        ("python - <<'END'\nopen('./calc.py')\nEND\npython judge.py", "judge.py"),
        ("python judge.py 'unclosed", "judge.py"),
        ("uv run judge.py", "judge.py"),
        ("go run tools/main.go calc.py", "tools/main.go"),
        ("python $PWD/judge.py", "judge.py"),
        ('python "$(pwd)/judge.py"', "judge.py"),
        ("cd tools; python `pwd`/ask.py", "tools/ask.py tools/rules.py"),
        ('cd tools; python "$(git rev-parse --show-toplevel)/judge.py"', "judge.py"),
        ('cd tools; cd "$(git rev-parse --show-toplevel)"; python judge.py', "judge.py"),
        ("python -W ignore judge.py", "judge.py"),
        ("time pdm run python judge.py", "judge.py"),
        ("uv run --with httpx python judge.py", "judge.py"),
        ("bash -euo pipefail judge.sh", "judge.sh lib.sh"),
        ("sh -ec 'python judge.py'", "judge.py"),
        ("node -r ./app.js judge.js", "app.js judge.js"),
        ("J=judge.py; python $J", "judge.py"),
        ("(cd tools; ls); python judge.py", "judge.py"),
        ("just review; task review", "Justfile Taskfile.yml"),
        ("/usr/bin/env python3 judge.py", "judge.py"),
        ("python -I judge.py", "judge.py"),
        ("perl -I lib -l judge.py", "judge.py"),
        ("~/.local/bin/uv -q run judge.py", "judge.py"),
        ("uv run --env-file .env -m judge", "judge.py"),
        ("uv run --directory tools ask.py", "tools/ask.py tools/rules.py"),
        ("uv run --script lib.sh", "lib.sh"),
        ("/usr/local/go/bin/go run tools/main.go", "tools/main.go"),
        ("npm exec tsx judge.js", "package.json judge.js"),
        ("echo '```json'; python judge.py; echo '```'", "judge.py"),
        ('echo "\\`"; python judge.py; echo "\\`"', "judge.py"),
        ("make -f review.mk", "review.mk rules.mk"),
        ("cd tools; npm run a", "tools/package.json tools/ask.py tools/rules.py"),
    ],
)
async def test_programs_are_told_from_their_arguments(tmp_path, command, expected):
    store = Store(tmp_path)
    blank = await store.write(b"")
    files = {
        name: await store.write(text.encode()) if text else blank for name, text in FILES.items()
    }
    assert await program_files(store, command, ".", files) & files.keys() == set(expected.split())
