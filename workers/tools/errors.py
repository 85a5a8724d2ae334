"""How a tool fails."""


class ToolError(Exception):
    """Goes back to the model as the call's result. The session goes on."""
