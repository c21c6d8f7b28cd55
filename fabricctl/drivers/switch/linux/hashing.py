"""The multipath hash, as the kernel's Documentation/networking/ip-sysctl.rst defines it."""

from collections.abc import Collection, Mapping

from fabricctl.drivers.base import CannotSet
from fabricctl.model.settings import Known, Reading, Unknown, Unsupported

SETTING = "ecmp.hash"
FORWARDING = {"ipv4": "net/ipv4/ip_forward", "ipv6": "net/ipv6/conf/all/forwarding"}
SYSCTLS = (
    *FORWARDING.values(),
    *(f"net/{f}/fib_multipath_hash_{what}" for f in FORWARDING for what in ("policy", "fields")),
)
_BITS = {"dst-ip": 0x02, "dst-port": 0x20, "protocol": 0x04, "src-ip": 0x01, "src-port": 0x10}
_FIVE_TUPLE = sum(_BITS.values())
_LAYER_4, _CUSTOM = 1, 3
# Policy 2 looks inside tunnels, and is policy 0 for RoCE. IPv6 adds its next header.
_LAYER_3 = {"ipv4": 0x03, "ipv6": 0x07}


def routed(sysctls: Mapping[str, int]) -> list[str]:
    return [family for family, key in FORWARDING.items() if sysctls.get(key)]


def read(sysctls: Mapping[str, int]) -> Reading:
    if FORWARDING["ipv4"] not in sysctls:
        return Unknown("/proc/sys/net could not be read")
    if not routed(sysctls):
        return Unsupported("it routes neither IPv4 nor IPv6")
    found = {}
    for family in routed(sysctls):
        if _policy(family) not in sysctls:
            return Unsupported(f"its kernel has no multipath routing for {family}")
        mask = _mask(sysctls, family)
        if mask is None:
            return Unknown(f"{dotted(_policy(family))} is {sysctls[_policy(family)]}")
        found[family] = tuple(name for name, bit in _BITS.items() if mask & bit)
    if len(set(found.values())) == 1:
        return Known(found.popitem()[1])
    return Known(tuple(f"{family}:{name}" for family, names in found.items() for name in names))


def values_for(sysctls: Mapping[str, int], chosen: Collection[object]) -> dict[str, int]:
    """The sysctls that give this hash, in the order in which to write them."""
    mask = sum(bit for name, bit in _BITS.items() if name in chosen)
    values: dict[str, int] = {}
    for family in routed(sysctls):
        policy, fields = _policy(family), _fields(family)
        custom = sysctls[policy] == _CUSTOM
        if not custom and _mask(sysctls, family) == mask:
            values[policy] = sysctls[policy]
        elif not custom and mask == _FIVE_TUPLE:
            values[policy] = _LAYER_4
        elif fields in sysctls:
            # The flow label and the inner fields are not the profile's to choose.
            others = sysctls[fields] & ~_FIVE_TUPLE if custom else 0
            values |= {fields: others | mask, policy: _CUSTOM}
        else:
            fix = "Hash on all five fields, or use a newer kernel."
            raise CannotSet(SETTING, f"its kernel has no {dotted(fields)}", fix)
    return values


def dotted(key: str) -> str:
    return key.replace("/", ".")


def _mask(sysctls: Mapping[str, int], family: str) -> int | None:
    masks = {0: _LAYER_3[family], _LAYER_4: _FIVE_TUPLE, 2: _LAYER_3[family]}
    policy = sysctls[_policy(family)]
    return sysctls.get(_fields(family)) if policy == _CUSTOM else masks.get(policy)


def _policy(family: str) -> str:
    return f"net/{family}/fib_multipath_hash_policy"


def _fields(family: str) -> str:
    return f"net/{family}/fib_multipath_hash_fields"
