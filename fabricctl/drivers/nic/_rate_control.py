"""For adapters whose congestion control is one switch for all priorities."""

from collections.abc import Mapping, Sequence

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic import dcb
from fabricctl.model.settings import Value, show

_ACT_ON_MARKS = ("dcqcn", "dctcp")


def rate_control(algorithm: str) -> dict[str, Value]:
    ecn = {f"ecn.{priority}.enabled": algorithm in _ACT_ON_MARKS for priority in range(8)}
    return {"cc.algorithm": algorithm, **ecn}


def chosen_algorithm(wanted: Mapping[str, Value], offered: Sequence[str]) -> str | None:
    """None where `wanted` leaves congestion control alone."""
    if "cc.algorithm" in wanted:
        algorithm = show(wanted["cc.algorithm"])
        if algorithm not in (*offered, "none"):
            raise CannotSet("cc.algorithm", f"the adapter has no {algorithm}", "Use dcqcn.")
        return algorithm
    flags = dcb.numbered(wanted, "ecn").values()
    return ("dcqcn" if any(flags) else "none") if flags else None
