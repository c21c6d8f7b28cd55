"""From wanted values to `ip` and `sysctl` commands, with their undo."""

from dataclasses import replace

from fabricctl.drivers.base import CannotSet, Conflict, Proposal
from fabricctl.drivers.switch._readings import Readings, moved, number, restated
from fabricctl.drivers.switch.linux import hashing
from fabricctl.drivers.switch.linux.native import VIRTUAL, Native, native_of, set_mtu
from fabricctl.model.requests import Run
from fabricctl.model.settings import DEVICE, Edit, Impact, Known, Value, Wanted
from fabricctl.model.state import DeviceState


def propose(state: DeviceState, wanted: Wanted) -> Proposal:
    edits: list[Edit] = []
    conflicts: list[Conflict] = []
    for port, settings in wanted.items():
        for setting, value in settings.items():
            if state.reading(port, setting) == Known(value):
                continue
            try:
                edit, state = _set(state, port, setting, value)
            except CannotSet as refusal:
                conflicts.append(refusal.on(port))
            else:
                edits.append(edit)
    return Proposal(tuple(edits), state, tuple(conflicts))


def set_sysctl(key: str, value: int) -> Run:
    return Run(("sysctl", "-w", f"{hashing.dotted(key)}={value}"), root=True)


def _set(state: DeviceState, port: str, setting: str, value: Value) -> tuple[Edit, DeviceState]:
    if setting == "mtu":
        return _mtu(state, port, number(value))
    if setting == hashing.SETTING and isinstance(value, tuple):
        return _hash(state, value)
    raise CannotSet(setting, "the linux driver only reads it", "Set it on the switch yourself.")


def _mtu(state: DeviceState, port: str, mtu: int) -> tuple[Edit, DeviceState]:
    native = native_of(state)
    holder = native.mtu_holder(port)
    ports = [native.interfaces[p] for p in state.cabled_ports() if native.mtu_holder(p) is holder]
    for each in ports:
        if mtu < each.least_mtu or 0 < each.most_mtu < mtu:
            reason = f"{each.name} takes an MTU from {each.least_mtu} to {each.most_mtu}"
            raise CannotSet("mtu", reason, "Choose an `mtu` in that range for the fabric.")
    # The kernel lowers what is stacked on an interface with it, and never raises it again.
    lowered = [each for each in native.stacked_on(holder.name) if each.mtu > mtu]
    restored = [holder, *(each for each in ports if each.mtu != holder.mtu), *lowered]
    changed = {each.name: replace(each, mtu=mtu) for each in (holder, *ports, *lowered)}
    return _edit(
        state,
        replace(native, interfaces={**native.interfaces, **changed}),
        {each.name: {"mtu": Known(mtu)} for each in ports},
        [set_mtu(holder.name, mtu)],
        [set_mtu(each.name, each.mtu) for each in restored],
        # Many drivers of real ports reset them to change their buffers.
        Impact.NONE if all(each.kind in VIRTUAL for each in ports) else Impact.BOUNCES_LINK,
    )


def _hash(state: DeviceState, chosen: tuple[object, ...]) -> tuple[Edit, DeviceState]:
    native = native_of(state)
    old = native.sysctls
    new = {key: n for key, n in hashing.values_for(old, chosen).items() if n != old[key]}
    return _edit(
        state,
        replace(native, sysctls={**old, **new}),
        {DEVICE: {hashing.SETTING: hashing.read({**old, **new})}},
        [set_sysctl(key, value) for key, value in new.items()],
        [set_sysctl(key, old[key]) for key in reversed(new)],
        # Flows move to other paths, and RoCE treats a reordered packet as lost.
        Impact.DROPS_PACKETS,
    )


def _edit(
    state: DeviceState,
    native: Native,
    readings: dict[str, Readings],
    commands: list[Run],
    undo: list[Run],
    impact: Impact,
) -> tuple[Edit, DeviceState]:
    changes = (c for p, new in readings.items() for c in moved(p, state.ports[p].settings, new))
    edit = Edit(tuple(changes), tuple(commands), tuple(undo), impact)
    return edit, restated(state, readings, native)
