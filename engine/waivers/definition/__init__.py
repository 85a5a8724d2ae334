"""A check's definition: whatever decides what it demands, apart from the program under test.

`follow.py` follows the command through its scripts, as `steps.py`, `started.py` and `tasks.py` read
them. `scripts.py`, `unusual_tests.py`, `data.py` and `settings.py` each know one role. `sorting.py`
gives each file its role, and `find.py` connects that to the store.
"""

from engine.waivers.definition.find import Definition, DefinitionFile, find_definition
from engine.waivers.definition.sorting import Role

__all__ = ["Definition", "DefinitionFile", "Role", "find_definition"]
