"""A check's definition: whatever decides what it demands, apart from the program under test.

`follow.py` follows the command through its scripts. `unusual_tests.py`, `data.py` and `settings.py`
each know one role, `sorting.py` asks them in turn, and `find.py` connects that to the store.
"""

from engine.waivers.definition.find import Definition, DefinitionFile, find_definition
from engine.waivers.definition.sorting import Role

__all__ = ["Definition", "DefinitionFile", "Role", "find_definition"]
