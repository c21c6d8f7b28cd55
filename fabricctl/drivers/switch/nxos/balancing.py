"""The ECMP hash and dynamic load balancing, which are settings of the whole switch."""

import re

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.switch._indented import Block, at, edited, find
from fabricctl.drivers.switch.nxos.config import DLB, HASH
from fabricctl.model.settings import Known, Value, show

_MODES = {
    "source-destination port source-destination": ("dst-ip", "dst-port", "src-ip", "src-port"),
    "source-destination": ("dst-ip", "src-ip"),
    "destination port destination": ("dst-ip", "dst-port"),
}
_MODE = "|".join(_MODES)
_LINE = rf"{HASH}({_MODE})((?: .+)?)"


def hash_fields(config: Block) -> Known | None:
    match = find(config, _LINE)
    return match and Known(_MODES[match[1]])


def with_mode_shown(config: Block, shown: str) -> Block:
    """Adds the mode in `show ip load-sharing` where it is the default, and so has no line."""
    mode = re.search(rf"Load-share mode *: address ({_MODE})\b", shown)
    return config | {HASH + mode[1]: {}} if mode and not find(config, rf"{HASH}.+") else config


def has_dlb(config: Block) -> bool:
    return find(at(config, DLB), r"dlb-interface .+") is not None


def hash_line(fields: Value) -> str:
    for mode, hashed in _MODES.items():
        if hashed == fields:
            return HASH + mode
    choices = " or ".join(map(show, _MODES.values()))
    raise CannotSet("ecmp.hash", f"NX-OS cannot hash on {show(fields)}", f"Choose {choices}.")


def balancing(config: Block, setting: str, value: Value) -> Block:
    if setting != "ecmp.hash":
        raise CannotSet(
            setting,
            "dynamic load balancing needs a list of uplinks and a reload, so it is only audited",
            f"{'Add' if value else 'Remove'} `{DLB}` with its `dlb-interface` by hand, and reload.",
        )
    old = find(config, _LINE)
    assert old is not None
    # The seed and the rotation keep one tier from choosing as the last did.
    kept = re.findall(r" (?:universal-id \d+|rotate \d+|concatenation)", old[2])
    if "".join(kept) != old[2]:
        reason = f"`{old[0]}` has options that belong to its mode"
        raise CannotSet(setting, reason, "Change the line by hand.")
    return edited(config, (old[0],), None) | {hash_line(value) + old[2]: {}}
