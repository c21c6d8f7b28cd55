"""What only the firmware tools reach: stored options, and the loss recovery register."""

import re
from collections.abc import Iterable, Mapping, Sequence

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic import dcb
from fabricctl.drivers.nic.base import Control, Found, Step, Target, as_root, failure
from fabricctl.drivers.nic.table import require_within
from fabricctl.model.requests import Reply, Request, Run
from fabricctl.model.settings import Impact, Known, Reading, Unsupported, Value
from fabricctl.model.state import Purpose

# The vendor's builds of the tools. Without them, those of the mstflint package are used.
TOOLS = ("/usr/bin/mlxconfig", "/usr/bin/mlxreg")
TIMEOUT_S = 60.0

MASK, LEGACY, PROGRAMMABLE = "ROCE_CC_PRIO_MASK", "ROCE_CC_LEGACY_DCQCN", "USER_PROGRAMMABLE_CC"
_VALUE = r"(?:[^\s(]+\((\d+)\)\s*|(\d+)(?:\s+|$))"
_OPTION = re.compile(rf"(?:\*|RO)?\s+([A-Z][A-Z0-9_]*)\s+{_VALUE * 3}")
_FIELD = re.compile(r"(?m)^(\w+)\s*\|\s*(0x[0-9a-fA-F]+)")

# The current value and that of the next boot, by the firmware's own name.
Options = Mapping[str, tuple[int, int]]


def parse_options(text: str) -> Options:
    if not re.search(r"Default\s+Current\s+Next Boot", text):
        raise ValueError("there is no table of current and next-boot values")
    options = {}
    for found in filter(None, map(_OPTION.fullmatch, text.splitlines())):
        _, current, next_boot = (int(number) for number in found.groups()[1:] if number)
        options[found[1]] = current, next_boot
    return options


def _tool(nic: Target, job: str) -> str:
    return f"mlx{job}" if f"/usr/bin/mlx{job}" in nic.signs else f"mst{job}"


class Firmware(Control):
    """An option of one port goes by its name without `_P1` or `_P2`.

    The inbox driver has no switch for ECN, so there the firmware's mask `decides_ecn`.
    """

    def __init__(self, *, decides_ecn: bool) -> None:
        self.decides_ecn = decides_ecn
        self.names = ("firmware.*", "cc.algorithm", *(["ecn.*"] if decides_ecn else []))

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [as_root(_tool(nic, "config"), "-d", nic.pci, "-e", "query", timeout=TIMEOUT_S)]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        (reply,) = replies
        if not reply.ok:
            return self.without_value(failure(_tool(nic, "config"), reply))
        return self._found(nic, parse_options(reply.out))

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        options: Options = found.native
        names = _own_names(nic, options)
        old = {name: options[full][1] for name, full in names.items()}
        new = _stored(old, wanted)
        moved = {names[name]: value for name, value in new.items() if value != old[name]}
        if moved:
            after = {**options, **{full: (options[full][0], moved[full]) for full in moved}}
            undo = _set(nic, {full: options[full][1] for full in moved})
            yield Step([_set(nic, moved)], [undo], Impact.NEEDS_REBOOT, self._found(nic, after))

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        return ()

    def _found(self, nic: Target, options: Options) -> Found:
        names = _own_names(nic, options)
        now, later = (
            self._values({name: options[full][when] for name, full in names.items()})
            for when in (0, 1)
        )
        absent = Unsupported("this firmware has no such option")
        settings: dict[str, Reading] = dict.fromkeys(self.names, absent)
        for name, value in now.items():
            settings[name] = Known(value, None if later[name] == value else later[name])
        return Found(settings, options)

    def _values(self, options: Mapping[str, int]) -> dict[str, Value]:
        values: dict[str, Value] = {f"firmware.{name}": value for name, value in options.items()}
        values["cc.algorithm"] = _algorithm(options)
        if self.decides_ecn and MASK in options:
            values |= {f"ecn.{p}.enabled": bool(options[MASK] >> p & 1) for p in range(8)}
        return values


def _own_names(nic: Target, options: Options) -> dict[str, str]:
    """Each PCI function of a card is one of its ports, unless the card has only one."""
    second = nic.pci.endswith(".1") and any(name.endswith("_P2") for name in options)
    ours, other = ("_P2", "_P1") if second else ("_P1", "_P2")
    return {name.removesuffix(ours): name for name in options if not name.endswith(other)}


def _algorithm(options: Mapping[str, int]) -> str:
    if options.get(PROGRAMMABLE):
        return "programmable"
    return "dcqcn" if options.get(LEGACY, 1) else "ztr-rttcc"


def _stored(old: Mapping[str, int], wanted: Mapping[str, Value]) -> dict[str, int]:
    new = dict(old)
    for setting, value in wanted.items():
        if setting.startswith("firmware."):
            new[setting.removeprefix("firmware.")] = require_within(setting, value, range(2**32))
    for priority, on in dcb.numbered(wanted, "ecn").items():
        new[MASK] = new[MASK] | 1 << priority if on else new[MASK] & ~(1 << priority)
    if wanted.get(f"firmware.{MASK}", new.get(MASK)) != new.get(MASK):
        reason = "the inbox driver turns ECN on and off by this mask, and the profile sets both"
        raise CannotSet(f"firmware.{MASK}", reason, "Leave the mask out of the profile.")
    algorithm = wanted.get("cc.algorithm", _algorithm(new))
    if algorithm == "dcqcn":
        new |= {name: value for name, value in ((LEGACY, 1), (PROGRAMMABLE, 0)) if name in new}
    elif algorithm != _algorithm(new):
        raise CannotSet("cc.algorithm", f"only dcqcn can be chosen, not {algorithm}", "Use dcqcn.")
    return new


def _set(nic: Target, values: Mapping[str, int]) -> Run:
    words = [f"{name}={value}" for name, value in values.items()]
    return as_root(_tool(nic, "config"), "-d", nic.pci, "-y", "set", *words, timeout=TIMEOUT_S)


class Accelerations(Control):
    """The register ROCE_ACCL, which is lost when the firmware restarts."""

    names = ("roce.roce_adp_retrans_en", "roce.roce_tx_window_en", "roce.roce_slow_restart_en")

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [_register(nic, "--get")]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        (reply,) = replies
        if not reply.ok:
            return self.without_value(failure(_tool(nic, "reg"), reply))
        fields = {f"roce.{name}": int(data, 16) for name, data in _FIELD.findall(reply.out)}
        return Found({name: Known(fields[name]) for name in self.names})

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        new = {k: require_within(k, v, range(2)) for k, v in wanted.items() if found.value(k) != v}
        undo = self._write(nic, {name: found.value(name) for name in new})
        yield Step([self._write(nic, new)], [undo], Impact.NONE, found.having(new))

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        return [self._write(nic, wanted)]

    def _write(self, nic: Target, values: Mapping[str, object]) -> Run:
        fields = ",".join(f"{name.removeprefix('roce.')}={value}" for name, value in values.items())
        return _register(nic, "-y", "--set", fields)


def _register(nic: Target, *action: str) -> Run:
    tool = _tool(nic, "reg")
    return as_root(tool, "-d", nic.pci, "--reg_name", "ROCE_ACCL", *action, timeout=TIMEOUT_S)
