"""The entries of COUNTERS_DB and STATE_DB."""

from functools import lru_cache
from itertools import chain

from fabricctl.sim.counters import BIAS_MA, BOUNDS, CELSIUS, RX_DBM, TX_DBM, Counts
from fabricctl.sim.switch.sonic.factory import Database

_SENSORS = {"rxpower": RX_DBM, "txpower": TX_DBM, "txbias": BIAS_MA, "temp": CELSIUS}
THRESHOLDS = {
    name + side + level: f"{sensor.limit(side, level):.4f}"
    for name, sensor in _SENSORS.items()
    for side, level in BOUNDS
}


def counters_db(counts: dict[str, Counts]) -> Database:
    maps, keys = _objects(tuple(counts))
    ports = map(port_stats, counts.values())
    queues = chain.from_iterable(map(queue_stats, counts.values()))
    return maps | dict(zip(keys, chain(ports, queues), strict=True))


@lru_cache(maxsize=64)
def _objects(names: tuple[str, ...]) -> tuple[Database, list[str]]:
    """The maps from names to object ids, and the key of each port and then of each queue."""
    ports = {port: f"oid:0x1{n:012x}" for n, port in enumerate(names)}
    queue_names = (f"{port}:{queue}" for port in names for queue in range(8))
    queues = {name: f"oid:0x15{n:012x}" for n, name in enumerate(queue_names)}
    maps = {"COUNTERS_PORT_NAME_MAP": ports, "COUNTERS_QUEUE_NAME_MAP": queues}
    return maps, [f"COUNTERS:{oid}" for oid in (*ports.values(), *queues.values())]


@lru_cache(maxsize=64)
def port_stats(counts: Counts) -> dict[str, str]:
    stats = {
        "IF_IN_OCTETS": counts.rx_bytes,
        "IF_OUT_OCTETS": counts.tx_bytes,
        "IF_IN_DISCARDS": counts.rx_drops,
        "IF_OUT_DISCARDS": counts.tx_drops,
        "IF_IN_ERRORS": counts.crc_errors,
        "IF_IN_FEC_CORRECTABLE_FRAMES": counts.corrected,
        "IF_IN_FEC_NOT_CORRECTABLE_FRAMES": counts.uncorrected,
    }
    for priority in range(8):
        for way in "rx", "tx":
            stats[f"PFC_{priority}_{way.upper()}_PKTS"] = counts.of(f"{way}_pauses", priority)
    return {f"SAI_PORT_STAT_{name}": str(count) for name, count in stats.items()}


@lru_cache(maxsize=64)
def queue_stats(counts: Counts) -> list[dict[str, str]]:
    return [
        {
            "SAI_QUEUE_STAT_DROPPED_PACKETS": "0",
            "SAI_QUEUE_STAT_WRED_ECN_MARKED_PACKETS": str(counts.of("marks", queue)),
            "PFC_WD_QUEUE_STATS_DEADLOCK_DETECTED": str(counts.of("watchdog", queue)),
        }
        for queue in range(8)
    ]


@lru_cache(maxsize=8)
def sensors(light: tuple[float, ...]) -> dict[str, str]:
    levels = {"temperature": CELSIUS.value}
    for lane, dbm in enumerate(light, 1):
        levels |= {f"rx{lane}power": dbm, f"tx{lane}power": TX_DBM.value}
        levels[f"tx{lane}bias"] = BIAS_MA.value
    return {name: str(level) for name, level in levels.items()}
