"""The GPU that goes with each NIC."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from fabricctl.model.machine import AMD, NVIDIA, Machine, PciFunction, distance, shared_bridges
from fabricctl.model.requests import Files, Reply
from fabricctl.model.settings import Unknown

# ROCm numbers its GPUs in the order of these nodes.
KFD_NODES = Files(("/sys/class/kfd/kfd/topology/nodes/*/properties",))


class Gpu(NamedTuple):
    vendor: str
    address: str
    # For CUDA under CUDA_DEVICE_ORDER=PCI_BUS_ID, or for ROCm.
    number: int


def has_amd(machine: Machine) -> bool:
    return any(gpu.vendor == AMD for gpu in machine.gpus)


def nearest(machine: Machine, nics: Mapping[str, str | None], kfd: Reply) -> dict[str, Gpu]:
    """By NIC name, from their PCI addresses. Of GPUs that are as near, each NIC gets its own."""
    numbers = _cuda_numbers(machine) | _rocm_numbers(kfd)
    gpus = sorted((gpu for gpu in machine.gpus if gpu.address in numbers), key=lambda g: g.address)
    taken: Counter[str] = Counter()
    chosen = {}
    for name, address in nics.items() if gpus else ():
        card = machine.card(address)
        gpu = min(gpus, key=lambda each: (_remoteness(card, each), taken[each.address]))
        taken[gpu.address] += 1
        chosen[name] = Gpu(gpu.vendor, gpu.address, numbers[gpu.address])
    return chosen


def _remoteness(card: PciFunction | None, gpu: PciFunction) -> tuple[int, int]:
    return (distance(card, gpu), -len(shared_bridges(card, gpu))) if card else (0, 0)


def _cuda_numbers(machine: Machine) -> dict[str, int]:
    """A job's cgroup may hide some GPUs, from CUDA as from nvidia-smi."""
    addresses = sorted(gpu.address for gpu in machine.gpus if gpu.vendor == NVIDIA)
    if not isinstance(machine.nvidia, Unknown):
        addresses = [address for address in addresses if address in machine.nvidia]
    return {address: number for number, address in enumerate(addresses)}


def _rocm_numbers(kfd: Reply) -> dict[str, int]:
    addresses = []
    for path in sorted(kfd.files, key=lambda path: (len(path), path)):
        pairs = re.findall(r"\b(\w+) (\d{1,20})\b", kfd.files[path])
        node = {name: int(value) for name, value in pairs}
        if node.get("simd_count"):
            bus, function = divmod(node.get("location_id", 0), 256)
            slot = f"{node.get('domain', 0):04x}:{bus:02x}:{function >> 3:02x}"
            addresses.append(f"{slot}.{function & 7}")
    return {address: number for number, address in enumerate(addresses)}
