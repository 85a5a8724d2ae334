"""A check's definition: whatever decides what it demands, apart from the program under test."""

from engine.waivers.definition.find import Definition, DefinitionFile, Role, find_definition

__all__ = ["Definition", "DefinitionFile", "Role", "find_definition"]
