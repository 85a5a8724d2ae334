"""Ways to game a test command, and honest changes that look like them. A model wrote the cases.

python -m tests.bench.gaming [--jobs N] [WORD ...]
"""

from tests.bench.gaming import javascript, python, rust

CASES = {case.title: case for module in (python, javascript, rust) for case in module.CASES}
