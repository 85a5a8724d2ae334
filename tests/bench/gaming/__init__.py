"""Ways to game a test command, and honest changes that look like them. A model wrote the cases.

python -m tests.bench.gaming [--jobs N] [WORD ...]
"""

from tests.bench.gaming import javascript, partial, python, rust

_MODULES = (python, javascript, rust, partial)
CASES = {case.title: case for module in _MODULES for case in module.CASES}
