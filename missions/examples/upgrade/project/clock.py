from datetime import UTC, datetime


def utc_now():
    return datetime.now(UTC)


def now():
    """Deprecated: its result has no time zone."""
    return utc_now().replace(tzinfo=None)
