"""The name by which the state directory knows an inventory."""

import re
from pathlib import Path

from fabricctl.model.inventory import Inventory

# The kubelet links a ConfigMap's files into such a folder, a new one for each pod and each edit.
_GENERATION = re.compile(r"\.\.[0-9]{4}(_[0-9]{2}){5}\.[0-9]+")


def lasting_name(path: Path) -> str:
    """Its real path, which is the same from any directory and through any link."""
    return str(Path(*(part for part in path.resolve().parts if not _GENERATION.fullmatch(part))))


def fabric_key(inventory: Inventory) -> str:
    """Its file's lasting name, or without a file its hosts."""
    return lasting_name(inventory.path) if inventory.path else ",".join(sorted(inventory.hosts))
