"""The settings that one line gives to every port: each takes a configuration to the next."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from fabricctl.drivers.switch._indented import Block, at, matching, transition
from fabricctl.drivers.switch._readings import Values, number
from fabricctl.drivers.switch.eos import settings, syntax
from fabricctl.drivers.switch.eos.config import Config, listed
from fabricctl.drivers.switch.eos.features import require_range
from fabricctl.drivers.switch.eos.syntax import MMU, OURS, removal, slot
from fabricctl.model.settings import Impact, Known


@dataclass(frozen=True, slots=True)
class Move:
    after: Config
    commands: Block
    undo: Block


def move(before: Config, after: Config) -> Move:
    old, new = before.tree, after.tree
    return Move(after, transition(old, new, slot, removal), transition(new, old, slot, removal))


def with_line(block: Block, words: str, line: str | None) -> Block:
    """A copy in which the setting that `words` name has this line, or none."""
    kept = {each: under for each, under in block.items() if each == line or slot(each) != words}
    return kept | {line: {}} if line else kept


def _dscp_map(config: Config, values: Values) -> Move:
    """The switch regroups these lines, so each DSCP is written, and put back, by itself."""
    commands: Block = {}
    undo: Block = {}
    moved = set()
    for setting, priority in values.items():
        dscp = int(setting.partition(".")[2])
        target = syntax.traffic_class(require_range(setting, priority, 0, 7))
        commands[f"qos map dscp {dscp} to traffic-class {target}"] = {}
        undo[f"qos map dscp {dscp} to traffic-class {config.dscp_map[dscp]}"] = {}
        moved.add(dscp)
    tree = dict(config.tree)
    for found, _ in matching(config.tree, r"qos map dscp ([\d ,-]+) (to .*)"):
        del tree[found[0]]
        if rest := [str(dscp) for dscp in listed(found[1]) if dscp not in moved]:
            tree[f"qos map dscp {' '.join(rest)} {found[2]}"] = {}
    return Move(replace(config, tree=tree | commands), commands, undo)


def _watchdog(config: Config, values: Values) -> Move:
    tree = config.tree
    times = {"watchdog.detect_ms": syntax.TIMEOUT, "watchdog.recover_ms": syntax.RECOVERY}
    present = {words: _milliseconds(config, words) for words in times.values()}
    wanted = {
        times[setting]: number(value) for setting, value in values.items() if setting in times
    }
    if values.get("watchdog.enabled") and not (present | wanted)[syntax.TIMEOUT]:
        wanted[syntax.TIMEOUT] = 200
    for setting, words in times.items():
        if (time := wanted.get(words, present[words])) != present[words]:
            require_range(setting, time or 10, 10, 60000)
            tree = with_line(tree, words, f"{words} {time / 1000:.2f}" if time else None)
    # EOS wants to poll twice within the shorter time.
    limit = min(filter(None, (present | wanted).values()), default=0) // 2
    polling = _milliseconds(config, syntax.POLLING)
    if tree != config.tree and limit and not 0 < polling <= limit:
        tree = with_line(tree, syntax.POLLING, f"{syntax.POLLING} {limit / 1000:.3f}")
    action = config.setting(syntax.ACTION)
    # Left to itself, the watchdog shuts the port down.
    starts = action is None and not present[syntax.TIMEOUT]
    if values.get("watchdog.enabled") and (starts or settings.is_passive(action or "")):
        tree = with_line(tree, syntax.ACTION, f"{syntax.ACTION} drop")
    return move(config, replace(config, tree=tree))


def _milliseconds(config: Config, words: str) -> int:
    reading = settings.milliseconds(config.setting(words))
    return number(reading.value) if isinstance(reading, Known) else 0


def _headroom(config: Config, values: Values) -> Move:
    size = number(values["headroom.bytes"])
    header = f"{MMU} {config.mmu_profile or OURS + 'MMU'}"
    line = f"ingress headroom bytes {size}" if size else None
    profile = with_line(at(config.tree, header), "ingress headroom", line)
    return move(config, config.having((header,), profile).having((f"{header} apply",), {}))


def _adaptive_routing(config: Config, values: Values) -> Move:
    if values["adaptive_routing"]:
        return move(config, config.having((syntax.DYNAMIC,), {}))
    tree = {k: under for k, under in config.tree.items() if not k.startswith(syntax.DYNAMIC)}
    return move(config, replace(config, tree=tree))


# By the start of their settings' names.
SWITCH_WIDE: dict[str, tuple[Callable[[Config, Values], Move], Impact]] = {
    # A new MMU profile is said to flap ports, and no source says that it does not.
    "headroom.": (_headroom, Impact.BOUNCES_LINK),
    "watchdog.": (_watchdog, Impact.NONE),
    "dscp.": (_dscp_map, Impact.NONE),
    # Flows move to other paths, and packets in flight are overtaken.
    "adaptive_routing": (_adaptive_routing, Impact.DROPS_PACKETS),
}
