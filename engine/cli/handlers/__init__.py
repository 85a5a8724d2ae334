"""One module for each command, with a function of the same name that returns its exit code."""
