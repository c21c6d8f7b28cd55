"""The format that each of our files on a device names, so that a later release's is left alone."""

import re
from collections.abc import Mapping

from fabricctl.model.settings import Unknown

_FORMAT = re.compile(r"(?m)^# Format (fabricctl/[a-z-]+/[1-9][0-9]{0,8})$")


def heading(name: str) -> str:
    return f"# Written by fabricctl, which replaces any edit.\n# Format {name}"


def newer(files: Mapping[str, str], ours: str) -> Unknown | None:
    """A file that names no format has been edited or cut short, and is ours to replace."""
    for path, text in files.items():
        if (named := _FORMAT.search(text)) and named[1] != ours:
            return Unknown(too_new(path, named[1]))
    return None


def too_new(what: str, name: str) -> str:
    return f"{what} has the format {name}, which is newer than this version reads"
