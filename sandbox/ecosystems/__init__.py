"""What is known of each package manager, build tool and version manager.

`record.py` says what a record holds, and `table.py` has them all. A tool whose settings need more
than copying has a module of its own. No code here runs a tool: its commands may obey a repository.
"""
