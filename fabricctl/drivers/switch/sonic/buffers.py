"""Lossless buffers, which must follow PFC and the cable length.

Under the traditional model, buffermgrd writes CONFIG_DB itself when either changes, and leaves
overlapping keys behind. We write the same as it does and tidy up, so that undo is exact.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.switch._readings import integer
from fabricctl.drivers.switch.sonic import settings
from fabricctl.drivers.switch.sonic.database import ConfigDb, Entry
from fabricctl.drivers.switch.sonic.settings import Native

Lookup = Mapping[str, Mapping[int, Entry]]
_POOL = "ingress_lossless_pool"


def parse_lookup(text: str) -> Lookup:
    """pg_profile_lookup.ini, by speed and then by cable length."""
    columns = ("size", "xon", "xoff", "threshold", "xon_offset")
    lookup: dict[str, dict[int, Entry]] = {}
    for words in map(str.split, text.splitlines()):
        metres = integer(words[1].removesuffix("m")) if len(words) >= 6 else None
        if metres is not None and words[0].isdigit():
            lookup.setdefault(words[0], {})[metres] = dict(zip(columns, words[2:], strict=False))
    return lookup


def usable_length(native: Native, port: str, present: int, metres: int) -> int:
    """The traditional model knows only the lengths in its table, and any longer one is safe."""
    tables = native.tables
    if tables.get("DEVICE_METADATA", {}).get("localhost", {}).get("buffer_model") == "dynamic":
        return metres
    if present >= metres:
        return present
    lengths = native.lookup.get(tables["PORT"][port].get("speed", ""), {})
    return min((each for each in lengths if each >= metres), default=metres)


def require_own_groups(db: ConfigDb, port: str, added: Iterable[int]) -> None:
    """PFC on a priority whose traffic is counted in a lossy buffer would never pause in time."""
    groups = settings.bound_map(db, port, "tc_to_pg_map", "TC_TO_PRIORITY_GROUP_MAP")
    for priority in added:
        classes = [each for each, group in groups.items() if group == str(priority)]
        keys = settings.covering(db, "BUFFER_PG", port, priority)
        if classes != [str(priority)] or not all(_is_lossless(db, key) for key in keys):
            raise CannotSet(
                "pfc.priorities",
                f"priority {priority} has no lossless priority group of its own on this port",
                "Use priority 3 or 4, which the stock templates (`config qos reload`) make "
                "lossless, or give it one in TC_TO_PRIORITY_GROUP_MAP and BUFFER_PG.",
            )


def add_dynamic_groups(db: ConfigDb, port: str, paused: Iterable[int]) -> None:
    for priority in paused:
        if not settings.covering(db, "BUFFER_PG", port, priority):
            db.put("BUFFER_PG", f"{port}|{priority}", {"profile": "NULL"})


@contextmanager
def regrouping(
    db: ConfigDb, lookup: Lookup, port: str, paused: tuple[int, ...], metres: int, setting: str
) -> Iterator[None]:
    """Around a write that wakes buffermgrd: give each run of paused priorities its key and profile.

    Deleting a key clears its groups in the ASIC, so in both directions old keys go before that
    write and new ones come after it.
    """
    if settings.has_dynamic_buffers(db) or not paused:
        yield
        return
    name, profile = _static_profile(db, lookup, port, metres, setting)
    present = [each for each in settings.spans(db, "BUFFER_PG", port) if set(each[1]) & set(paused)]
    rows = dict.fromkeys(_keys(port, paused), name)
    for key, covered in present:
        # A group that is no longer paused still carries its class, so it keeps its buffer.
        rest = _keys(port, [group for group in covered if group not in paused])
        rows |= dict.fromkeys(rest, db.entry("BUFFER_PG", key).get("profile", name))
    db.put("BUFFER_PROFILE", name, profile)
    for key, _ in present:
        if key not in rows:
            db.remove("BUFFER_PG", key)
    yield
    for key, bound in rows.items():
        db.put("BUFFER_PG", key, {"profile": bound})


def _static_profile(
    db: ConfigDb, lookup: Lookup, port: str, metres: int, setting: str
) -> tuple[str, Entry]:
    speed = db.entry("PORT", port).get("speed", "")
    name = f"pg_lossless_{speed}_{metres}m_profile"
    if existing := db.entry("BUFFER_PROFILE", name):
        return name, existing
    row = dict(lookup.get(speed, {}).get(metres, {}))
    mode = db.entry("BUFFER_POOL", _POOL).get("mode")
    if not row or mode is None:
        raise CannotSet(
            setting,
            f"no lossless buffer profile is known for {metres} m at {speed} Mb/s",
            "Set the link's `metres` to a length in the platform's pg_profile_lookup.ini.",
        )
    row[f"{mode}_th"] = row.pop("threshold")
    return name, {"pool": _POOL, **row}


def _is_lossless(db: ConfigDb, key: str) -> bool:
    name = db.entry("BUFFER_PG", key).get("profile", "NULL")
    profile = db.entry("BUFFER_PROFILE", name)
    return name == "NULL" or "xoff" in profile or profile.get("headroom_type") == "dynamic"


def _keys(port: str, groups: Iterable[int]) -> list[str]:
    runs = groupby(enumerate(groups), lambda pair: pair[1] - pair[0])
    spans = ([group for _, group in run] for _, run in runs)
    return [f"{port}|{s[0]}-{s[-1]}" if len(s) > 1 else f"{port}|{s[0]}" for s in spans]
