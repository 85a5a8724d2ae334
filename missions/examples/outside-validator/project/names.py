def surname(name):
    """The last word of a name."""
    return name.split()[-1]
