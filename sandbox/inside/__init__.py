"""The code that runs in a box's own helper processes, under `python -I -S`.

It arrives as bytecode, so none of it is mounted. Every box pays for what it imports, hence
`posix`, `_socket` and `_ctypes` in place of their heavier wrappers, and nothing from outside this
folder. A container gets it as source, for the image's own Python, which may be as old as 3.9.
"""
