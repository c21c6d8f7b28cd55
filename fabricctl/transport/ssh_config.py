"""What OpenSSH would do for a device. We ask it, since no library reads all of its files."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fabricctl.model.inventory import Device
from fabricctl.transport.base import Unreachable
from fabricctl.transport.link import last_line
from fabricctl.transport.watchdog import timed_out

# ssh puts both into the shell lines of ProxyCommand and Match exec.
HOST = re.compile(r"[\w:][\w.:%+-]*", re.ASCII)
USER = re.compile(r"\w[\w.@+\\-]*", re.ASCII)
MAX_JUMPS = 8
# For our own helper programs, which a short --timeout on a busy machine should not fail.
TOOL_TIMEOUT_S = 30.0
# A file that changed more lately may change again, and keep the same time stamp.
SETTLED_S = 2.0

# By name and file: which version of the file was searched, and the lines that were found.
_searches: dict[tuple[str, str], tuple[object, str]] = {}


@dataclass(frozen=True, slots=True)
class KnownKeys:
    """What the known_hosts files say of one host. A key is its type and its base64."""

    plain: tuple[tuple[str, str], ...] = ()
    # A certificate authority or a revocation applies.
    marked: bool = False


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    # The arguments of ssh that select it, ending in its name.
    arguments: tuple[str, ...]
    options: Mapping[str, Sequence[str]]
    jump: "Target | None"
    opted_in: bool

    def option(self, key: str) -> str:
        """The value, or "" where it is not set or is off."""
        value = self.options.get(key, [""])[0]
        return "" if value in ("none", "no", "false") else value

    @property
    def host(self) -> str:
        return self.option("hostname")

    @property
    def port(self) -> int:
        return int(self.option("port"))

    @property
    def user(self) -> str:
        return self.option("user")

    @property
    def route(self) -> tuple[object, ...]:
        """Equal for two targets that can share one connection."""
        return self.arguments, self.opted_in, self.jump and self.jump.route

    @property
    def accepts_new_key(self) -> bool:
        return self.opted_in or self.option("stricthostkeychecking") in ("", "accept-new")

    def expand(self, text: str) -> str | None:
        """`text` with ssh's tokens filled in, or None if it has one that only ssh knows."""
        tokens = {"%": "%", "h": self.host, "p": str(self.port), "r": self.user, "n": self.name}
        if "${" in text or not tokens.keys() >= set(re.findall("%(.)", text)):
            return None
        return re.sub("%(.)", lambda match: tokens[match[1]], text)

    def known_keys(self) -> KnownKeys:
        alias = self.option("hostkeyalias")
        if alias or self.port == 22:
            return self._look_up(alias or self.host)
        # As ssh does, trust the key on record for port 22 where this port has none.
        found = self._look_up(f"[{self.host}]:{self.port}")
        return found if found != KnownKeys() else self._look_up(self.host)

    def _look_up(self, name: str) -> KnownKeys:
        lists = (self.option("userknownhostsfile"), self.option("globalknownhostsfile"))
        entries = [
            line.split()
            for path in (path for listed in lists for path in _existing(listed))
            for line in _on_record(name, path).splitlines()
            if not line.startswith("#") and len(line.split()) >= 3
        ]
        plain = tuple((words[1], words[2]) for words in entries if words[0][0] != "@")
        return KnownKeys(plain, marked=len(plain) < len(entries))


def _on_record(name: str, path: str) -> str:
    """A change logs in many times, and each search of a hashed file hashes all of its names."""
    version = None
    with suppress(OSError):
        file = os.stat(path)
        if file.st_ctime < time.time() - SETTLED_S:
            version = file.st_dev, file.st_ino, file.st_ctime_ns
    searched, lines = _searches.get((name, path), (None, ""))
    if version is None or version != searched:
        done = run_tool(["ssh-keygen", "-F", name, "-f", path])
        lines = done.stdout
        # It exits with 1 for a name that the file lacks.
        _searches[name, path] = version if done.returncode in (0, 1) else None, lines
    return lines


def _existing(listed: str) -> list[str]:
    """`ssh -G` joins paths with spaces, and does not quote those that hold one."""
    paths = [listed, *re.split(r" (?=[/~])", listed), *listed.split()]
    return [path for path in dict.fromkeys(map(os.path.expanduser, paths)) if os.path.isfile(path)]


def run_tool(argv: Sequence[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=TOOL_TIMEOUT_S,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise Unreachable(f"{argv[0]} was not found here: install the OpenSSH client") from None
    except OSError as error:
        raise Unreachable(f"cannot run {argv[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise Unreachable(timed_out(" ".join(argv[:2]), TOOL_TIMEOUT_S)) from None


class SshConfig:
    """Resolves devices, asking ssh once for each."""

    def __init__(self, accept_new_host_keys: bool) -> None:
        self._opted_in = accept_new_host_keys
        self._options: dict[tuple[str, ...], dict[str, tuple[str, ...]]] = {}
        # Nearly all of a device's eighty values are those of the others.
        self._values: dict[tuple[str, ...], tuple[str, ...]] = {}

    def target(self, device: Device) -> Target:
        ssh = device.ssh
        arguments = _arguments(
            ssh.config_file, device.address or device.name, ssh.user, device.port
        )
        arguments = (*arguments[:-2], *(f"-o{each}" for each in ssh.options), *arguments[-2:])
        return self._resolve(arguments, ssh.config_file, self._opted_in or ssh.accept_new_host_keys)

    def _resolve(
        self,
        arguments: tuple[str, ...],
        file: Path | None,
        opted_in: bool,
        via: str = "",
        depth: int = 0,
    ) -> Target:
        if depth > MAX_JUMPS:
            raise Unreachable(f"ProxyJump loops, or has more than {MAX_JUMPS} hops")
        options = self._ask(arguments)
        jump = None
        if (hops := via or options.get("proxyjump", ["none"])[0]) != "none":
            before, _, last = hops.rpartition(",")
            jump = self._resolve(_hop(file, last), file, opted_in, before, depth + 1)
        return Target(arguments[-1], arguments, options, jump, opted_in)

    def _ask(self, arguments: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
        if arguments not in self._options:
            done = run_tool(["ssh", "-G", "-T", *arguments])
            if done.returncode:
                first = done.stderr.strip().partition("\n")[0]
                raise Unreachable(f"bad SSH configuration: {last_line(first)}")
            options: dict[str, tuple[str, ...]] = {}
            for line in done.stdout.splitlines():
                key, _, value = line.partition(" ")
                values = (*options.get(key, ()), value)
                options[sys.intern(key)] = self._values.setdefault(values, values)
            if not re.fullmatch(r"[0-9]{1,5}", options.get("port", [""])[0]):
                raise Unreachable("`ssh -G` names no port: is this ssh OpenSSH's own?")
            self._options[arguments] = options
        return self._options[arguments]


def _arguments(file: Path | None, host: str, user: str | None, port: int | None) -> tuple[str, ...]:
    if not HOST.fullmatch(host):
        raise Unreachable(f"{host!r} is not a host name or an address")
    if user and not USER.fullmatch(user):
        raise Unreachable(f"{user!r} is not a user name")
    flags = {"-F": file and file.expanduser().absolute(), "-l": user, "-p": port}
    return (*(str(word) for pair in flags.items() if pair[1] for word in pair), "--", host)


def _hop(file: Path | None, hop: str) -> tuple[str, ...]:
    user, _, place = hop.removeprefix("ssh://").rpartition("@")
    host, _, port = place.rpartition(":") if re.search(r":\d{1,5}$", place) else (place, "", "")
    return _arguments(file, host.strip("[]"), user, int(port) if port else None)
