"""Real sshd for fixture hosts, in namespaces that have no names and end with the benchmark."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address
from pathlib import Path
from typing import NamedTuple

SYSTEM_PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
NEEDED = ("ip", "mount", "nsenter", "ssh", "ssh-keygen", "sshd", "unshare", "/usr/bin/python3")
JUMP = "bastion"
PATIENCE_S = 600
_CURVE25519, _P256 = ("ed25519", "curve25519-sha256@libssh.org"), ("ecdsa", "ecdh-sha2-nistp256")
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_ETC = {
    "passwd": "root:x:0:0::/root:/bin/bash\nsshd:x:100:65534::/run/sshd:/usr/sbin/nologin\n",
    "group": "root:x:0:\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
}
# Its arguments are a host's folder, and then the command to run as that host.
_ENTER = """\
mount --no-mtab --all --fstab "$1/fstab" || exit
echo "${1##*/}" >/proc/sys/kernel/hostname && cd /root && shift && exec "$@"
"""
# Starts each sshd, whose logins then cannot write to this machine's disk.
_READ_ONLY = ("sh", "-c", 'mount --no-mtab -o remount,bind,ro / && exec "$@"', "sh")
# For a shared sshd: the address that was dialled says which host is meant.
_DISPATCH = """\
set -- $SSH_CONNECTION
read -r host <"{folder}/addresses/$3"
exec unshare --mount --uts sh {folder}/enter.sh "$host" sh -c "$SSH_ORIGINAL_COMMAND"
"""


class Cpu(NamedTuple):
    controller_s: float
    hosts_s: float


def isolate() -> Path:
    """Start again as process 1 of new namespaces, and give a folder in memory.

    However that process ends, the kernel ends all the others and frees what they made.
    """
    if os.getpid() != 1 or "FAN_OUT_ISOLATED" not in os.environ:
        if os.geteuid():
            sys.exit("This benchmark makes namespaces, so it needs root.")
        os.environ["PATH"] += f":{Path(sys.executable).parent}:{SYSTEM_PATH}"
        require(*NEEDED)
        flags = ["--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        again = ["setpriv", "--pdeathsig", "KILL", "unshare", *flags, *sys.orig_argv]
        again[again.index(sys.orig_argv[0])] = sys.executable
        sys.exit(subprocess.run(again, env=os.environ | {"FAN_OUT_ISOLATED": "1"}).returncode)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    for covered in ("/run", "/dev/shm"):
        _run("mount", "-t", "tmpfs", "-o", "mode=755,nr_inodes=0", "scratch", covered)
    _run("ip", "link", "set", "lo", "up")
    os.mkdir("/run/sshd")
    folder = Path("/run/fan-out")
    (folder / "tmp").mkdir(parents=True)
    os.environ.update(HOME=str(folder), TMPDIR=str(folder / "tmp"))
    os.environ.pop("SSH_AUTH_SOCK", None)
    tempfile.tempdir = None
    return folder


def require(*programs: str) -> None:
    if missing := [name for name in programs if not shutil.which(name)]:
        sys.exit(f"This benchmark needs {', '.join(missing)}.")


class Hosts:
    """With `shared`, one sshd answers for every host, and each login gets that host's mounts."""

    def __init__(self, folder: Path, names: Sequence[str], *, shared: bool, jump: str) -> None:
        self._folder, self._shared, self._jump = folder, shared, jump
        first = IPv4Address("127.1.0.1" if shared else "10.0.1.1")
        self._addresses = {name: first + number for number, name in enumerate(names)}
        # OpenSSH takes several times as long over its own curve25519 as over OpenSSL's P-256.
        self._key_type, self._kex = _P256 if shared else _CURVE25519
        self._servers: dict[Path, subprocess.Popen[bytes]] = {}
        self._key(folder / "id")
        (folder / "enter.sh").write_text(_ENTER)

    def root(self, name: str) -> Path:
        return self._folder / "hosts" / name

    def start(self) -> None:
        """Each host's own files are in its `root` by now."""
        for name in self._addresses:
            self._furnish(self.root(name))
        keys = self._start_shared() if self._shared else self._start_each()
        if self._jump:
            limits = "MaxStartups 3\nMaxSessions 1\n"
            keys[JUMP] = self._serve(self._folder / JUMP, f"ListenAddress 127.0.0.2:2222\n{limits}")
        self._write_client_files(keys)
        for folder, server in self._servers.items():
            _wait_until(lambda f=folder, s=server: _listens(f, s), f"the sshd of {folder.name}")

    def cpu(self) -> Cpu:
        """All that has been used so far, once every login has ended. Ansible's linger."""
        for control in (self._folder / "control").glob("*"):
            subprocess.run(["ssh", "-qF", os.devnull, "-S", control, "-O", "exit", "host"])
        # An `unshare` and an sshd for each server, and ourselves.
        idle = 2 * len(self._servers) + 1
        _wait_until(lambda: sum(s[0] != "Z" for s in _processes()) <= idle, "the logins to end")
        used = [0.0, 0.0]
        for _, on_host, seconds in _processes():
            used[on_host] += seconds
        return Cpu(*used)

    def throttled(self) -> bool:
        return "MaxStartups" in (self._folder / JUMP / "log").read_text()

    def _furnish(self, root: Path) -> None:
        for name in ("root", "tmp", "run/sshd", "dev/shm", "proc/driver"):
            (root / name).mkdir(parents=True, exist_ok=True)
        for name in _DEVICES:
            os.mknod(root / "dev" / name, stat.S_IFCHR | 0o666, os.stat(f"/dev/{name}").st_rdev)
        for name, text in _ETC.items():
            (root / "etc" / name).write_text(text)
        shutil.copy("/etc/ld.so.cache", root / "etc")
        (root / "local").mkdir()
        (root / "bin").rename(root / "local/bin")
        # The folder itself stays in reach under the host's own /run.
        (root / self._folder.relative_to("/")).mkdir()
        places = ("sys", "etc", "root", "tmp", "dev", "proc/sys/net", "proc/driver")
        mounts = [(root / place, f"/{place}", "bind") for place in places]
        mounts += [(root / "local", "/usr/local", "bind")]
        mounts += [(self._folder, f"{root}{self._folder}", "bind"), (root / "run", "/run", "rbind")]
        (root / "fstab").write_text("".join(f"{a} {b} none {how}\n" for a, b, how in mounts))

    def _start_each(self) -> dict[str, str]:
        keys, ours = {}, ["link add name lan type bridge", "address add 10.0.0.1/16 dev lan"]
        for name in self._addresses:
            root = self.root(name)
            enter = ["sh", self._folder / "enter.sh", root]
            keys[name] = self._serve(root, "", enter)
        for folder, server in self._servers.items():
            _wait_until(lambda f=folder, s=server: _listens(f, s), f"the sshd of {folder.name}")
            ours.append(f"link add name {folder.name} type veth peer name eth0 netns {server.pid}")
            ours.append(f"link set {folder.name} master lan up")
        _run("ip", "-batch", "-", feed="\n".join((*ours, "link set lan up\n")))
        for folder, server in self._servers.items():
            feed = f"address add {self._addresses[folder.name]}/16 dev eth0\nlink set eth0 up\n"
            _run("nsenter", "--net", f"--target={server.pid}", "ip", "-batch", "-", feed=feed)
        return keys

    def _start_shared(self) -> dict[str, str]:
        folder = self._folder
        (folder / "addresses").mkdir()
        for name, address in self._addresses.items():
            (folder / "addresses" / str(address)).write_text(f"{self.root(name)}\n")
        (folder / "dispatch.sh").write_text(_DISPATCH.format(folder=folder))
        config = f"MaxStartups 1000\nForceCommand . {folder}/dispatch.sh\n"
        return dict.fromkeys(self._addresses, self._serve(folder / "shared", config))

    def _serve(self, folder: Path, config: str, enter: Sequence[str | Path] = ()) -> str:
        """Gives its host key. All else is sshd's default."""
        folder.mkdir(exist_ok=True)
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/key\nAuthorizedKeysFile {self._folder}/id.pub\nStrictModes no\n"
            f"PidFile none\nAddressFamily inet\nSetEnv HOME=/run/sshd\n{config}"
        )
        key = self._key(folder / "key")
        sshd = [shutil.which("sshd"), "-D", "-e", "-f", folder / "sshd_config"]
        before = ["--net", "--uts", *_READ_ONLY, *enter] if enter else _READ_ONLY
        # OpenSSH before 9.8 then forks for each login, and does not also load itself again.
        sshd += ["-r"] if self._shared else []
        with (folder / "log").open("w") as log:
            self._servers[folder] = subprocess.Popen(
                ["unshare", "--pid", "--fork", "--mount-proc", *before, *sshd],
                stdin=subprocess.DEVNULL,
                stderr=log,
                env={"PATH": SYSTEM_PATH},
            )
        return key

    def _write_client_files(self, keys: dict[str, str]) -> None:
        """As on Debian: the names in known_hosts are hashed."""
        folder = self._folder
        lines = (f"{address} {keys[name]}" for name, address in self._addresses.items())
        (folder / "known_hosts").write_text("".join(lines))
        _run("ssh-keygen", "-H", "-f", folder / "known_hosts")
        common = (
            f"Host *\nIdentityFile {folder}/id\nUserKnownHostsFile {folder}/known_hosts\n"
            f"StrictHostKeyChecking yes\nKexAlgorithms {self._kex}\n"
        )
        # In files of its own, so that a ProxyCommand does not read those of all the hosts.
        jump = f"Host {JUMP}\nHostName 127.0.0.2\nPort 2222\nUserKnownHostsFile {folder}/jump_key\n"
        (folder / "jump_key").write_text(f"[127.0.0.2]:2222 {keys[JUMP]}" if self._jump else "")
        (folder / "jump_config").write_text(jump + common)
        shared = f"ProxyJump {JUMP}"
        own = f"ProxyCommand ssh -F {folder}/jump_config -W %h:%p {JUMP}"
        way = {
            "ProxyJump": shared,
            "ProxyCommand": own,
            "both": f"Host gpu?0??\n{own}\nHost gpu*\n{shared}",
        }
        (folder / "ssh_config").write_text(
            "".join(f"Host {name}\nHostName {at}\n" for name, at in self._addresses.items())
            + f"{jump}Host gpu*\n{way.get(self._jump, '')}\n{common}"
        )

    def _key(self, path: Path) -> str:
        # paramiko fails on some ECDSA keys in OpenSSH's format, and `ssh` would then log in.
        form = ("-m", "PEM") if self._key_type == "ecdsa" else ()
        _run("ssh-keygen", "-q", "-t", self._key_type, *form, "-N", "", "-C", "", "-f", path)
        return path.with_suffix(".pub").read_text()


def _listens(folder: Path, server: subprocess.Popen[bytes]) -> bool:
    if server.poll() is not None:
        sys.exit(f"The sshd of {folder.name} ended: {(folder / 'log').read_text()}")
    return "Server listening" in (folder / "log").read_text()


def _processes() -> list[tuple[str, bool, float]]:
    """Each one's state, whether it is on a host, and its CPU time with that of its dead."""
    found = []
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
            ids = Path(f"/proc/{pid}/status").read_text().partition("NSpid:")[2].partition("\n")[0]
            seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
            found.append((fields[0], len(ids.split()) > 1, seconds))
    return found


def _wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"Waited {PATIENCE_S} s in vain for {what}.")
        time.sleep(0.1)


def _run(*argv: str | Path, feed: str = "") -> None:
    done = subprocess.run(argv, input=feed, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{argv[0]} failed: {done.stderr.strip()}")
