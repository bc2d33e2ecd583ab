"""Sizes of files and lengths of time, as a sentence says them."""

_BYTE_UNITS = (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3))


def bytes_text(count: float, digits: int = 4) -> str:
    """
    >>> bytes_text(3_998_700_000), bytes_text(98_765_432), bytes_text(512)
    ('3.999 GB', '98.77 MB', '512 bytes')
    """
    for unit, size in _BYTE_UNITS:
        if count >= size:
            return f"{float(f'{count / size:.{digits}g}'):g} {unit}"
    return f"{count:.0f} bytes"


def duration_text(seconds: float) -> str:
    """A rough length of time.

    >>> duration_text(40), duration_text(700), duration_text(20_000)
    ('a minute', '12 minutes', '6 hours')
    """
    if seconds < 90:
        return "a minute"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.0f} hours"
