"""Ansible's hosts and `fabricctl_` variables as an inventory file, which our own reader checks."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from fabricctl.files.suggest import did_you_mean, quote
from fabricctl.files.text import bad_file
from fabricctl.files.yaml_nodes import Document, KeyPath, WrongValueError
from fabricctl.inventory import names, schema
from fabricctl.inventory.ansible.listing import Listed, list_hosts
from fabricctl.inventory.ansible.logins import over_ssh, ssh_of
from fabricctl.inventory.selection import DEFAULT_FABRIC
from fabricctl.model.errors import Mistake, Place
from fabricctl.model.inventory import UNMANAGED, Device, Inventory, Ssh

D = TypeVar("D", bound=Device)

PREFIX = "fabricctl_"
OF_A_DEVICE = ("nics", "os", "fabric", "settings", "take_over", "audit_only")
# Every host's are put together.
OF_THE_SITE = ("fabrics", "links", "waivers")
VARIABLES = tuple(PREFIX + key for key in (*OF_A_DEVICE, *OF_THE_SITE, "ignore"))
_THEIR_NAMES = {"port": "ansible_port"}


def load_ansible(path: Path, read: Callable[[Document], Inventory]) -> Inventory:
    """`read` is the reader of our own files."""
    hosts, is_source, has_vault = list_hosts(path)
    if not hosts:
        fix = "Check that it is an Ansible inventory, and where fabricctl_ignore is set."
        raise bad_file(path, "lists no host", fix)
    builder = _Builder(path)
    for name, host in hosts.items():
        builder.add(name, host)
    text = builder.text()
    document = _Translated(text, str(path))
    for mistake in builder.mistakes.values():
        document.add(mistake)
    inventory = read(document)

    def reachable(devices: dict[str, D]) -> dict[str, D]:
        return {name: replace(each, ssh=builder.logins[name]) for name, each in devices.items()}

    return replace(
        inventory,
        hosts=reachable(dict(inventory.hosts)),
        switches=reachable(dict(inventory.switches)),
        equivalent=text,
        is_ansible=is_source,
        has_vault=has_vault,
    )


class _Translated(Document):
    """Its lines are in no file, so a mistake names the host and the variable."""

    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self._told: set[tuple[str, str]] = set()

    def place(self, path: KeyPath = (), *, key: bool = False) -> Place:
        return Place(self.file)

    def complain(self, path: KeyPath, message: str, fix: str = "", *, key: bool = False) -> None:
        device = ""
        if path[:1] in (("hosts",), ("switches",)) and path[1:]:
            device, path = f"{quote(path[1])[1:-1]}: ", path[2:]
        steps = [f"[{s}]" if isinstance(s, int) else f".{quote(s)[1:-1]}" for s in path[1:]]
        variable = path and _THEIR_NAMES.get(str(path[0]), f"{PREFIX}{path[0]}")
        told = f"{variable}{''.join(steps)}: {message}" if variable else message
        # A group's mistake is told for the first of its hosts.
        if (told, fix) not in self._told:
            self._told.add((told, fix))
            self.add(Mistake(self.place(), device + told, fix))


class _Builder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.logins: dict[str, Ssh] = {}
        self.mistakes: dict[str, Mistake] = {}
        self.fabrics: dict[str, Any] = {}
        self.lists: dict[str, dict[str, Any]] = {"links": {}, "waivers": {}}
        self.devices: dict[str, dict[str, Any]] = {"hosts": {}, "switches": {}}
        self.groups: dict[str, None] = {}
        self._merged: set[tuple[str, int]] = set()

    def add(self, name: str, host: Listed) -> None:
        for variable in host.own.keys() - VARIABLES:
            self._complain(name, f"{variable}: unknown variable", did_you_mean(variable, VARIABLES))
        own = {key.removeprefix(PREFIX): v for key, v in host.own.items() if v is not None}
        for key in OF_THE_SITE:
            if key in own and (key, id(own[key])) not in self._merged:
                self._merged.add((key, id(own[key])))
                self._merge(name, key, own[key])
        try:
            names.DEVICE.check(name)
        except WrongValueError as error:
            # The word is not repeated: it may be a variable that holds a password.
            self._complain("a host", "has no valid host name", error.fix)
            return
        try:
            self.logins[name] = ssh_of(host.login)
        except WrongValueError as error:
            self._complain(name, str(error), error.fix)
        entry = {key: own[key] for key in OF_A_DEVICE if key in own}
        if system := host.login.get("ansible_network_os"):
            system = str(system).rpartition(".")[2]
            entry.setdefault("os", system if system in schema.SWITCH_SYSTEMS else UNMANAGED)
        # Either may come from a group that has both hosts and switches.
        entry.pop("nics" if "os" in entry else "fabric", None)
        if host.login["host"] not in (name, None):
            try:
                entry["address"] = names.address(str(host.login["host"]))
            except WrongValueError as error:
                self._complain(name, f"ansible_host {error}", "Write the address alone.")
        if host.login["port"] is not None and over_ssh(host.login):
            entry["port"] = host.login["port"]
        groups = [g for g in host.groups if g != "all" and names.LABEL.pattern.fullmatch(g)]
        self.groups |= dict.fromkeys(groups)
        self.devices["switches" if "os" in entry else "hosts"][name] = entry | {"groups": groups}

    def text(self) -> str:
        """It goes into snapshots, so it says nothing of users, keys or passwords."""
        fabrics = self.fabrics or {DEFAULT_FABRIC: {}}
        if len(fabrics) == 1:
            for switch in self.devices["switches"].values():
                switch.setdefault("fabric", next(iter(fabrics)))
        lists = {key: list(entries.values()) for key, entries in self.lists.items()}
        whole = {"version": schema.VERSION, "fabrics": fabrics, "groups": self.groups}
        text = json.dumps(whole | self.devices | lists, ensure_ascii=False, indent=1)
        # Ansible passes on bytes that are not UTF-8 as lone surrogates.
        return text.encode(errors="replace").decode()

    def _merge(self, name: str, key: str, value: object) -> None:
        if key == "fabrics" and isinstance(value, dict):
            for fabric, entry in value.items():
                if self.fabrics.setdefault(fabric, entry) != entry:
                    message = f"{PREFIX}fabrics: {quote(fabric)} is not as on other hosts"
                    self._complain(name, message, "Declare each fabric once, for the group `all`.")
        elif key != "fabrics" and isinstance(value, list):
            self.lists[key] |= {json.dumps(each, sort_keys=True): each for each in value}
        else:
            shape = "a mapping" if key == "fabrics" else "a list"
            self._complain(name, f"{PREFIX}{key}: must be {shape}", "Write it in group_vars/all.")

    def _complain(self, name: str, message: str, fix: str) -> None:
        self.mistakes.setdefault(message, Mistake(Place(str(self.path)), f"{name}: {message}", fix))
