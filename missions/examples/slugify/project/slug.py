import re


def slugify(title):
    """A lower-case name for a URL, made of ASCII letters, digits and hyphens."""
    plain = title.lower().encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", plain))
