"""Which fabric to work on, and how to reach it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from fabricctl.model.durations import parse_duration
from fabricctl.model.errors import FabricctlError
from fabricctl.model.progress import Progress, silent

Scope = Literal["owner", "tenant"]
TransportName = Literal["paramiko", "openssh", "srun", "kubectl", "ansible", "local"]
DEFAULT_INVENTORY = Path("inventory.yml")
LONGEST_TIMEOUT_S = 86400


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field means what the command-line option of the same name does."""

    inventory: str | Path | None = None
    hosts: str | None = None
    limit: str | None = None
    simulate: bool = False
    scope: Scope | None = None
    transport: TransportName = "paramiko"
    namespace: str | None = None
    selector: str | None = None
    scheduler: str | None = None
    forks: int = 32
    timeout: float = 30.0
    accept_new_host_keys: bool = False
    state_dir: str | Path | None = None
    since: str | None = None
    password: str | None = field(default=None, repr=False)
    sudo_password: str | None = field(default=None, repr=False)
    progress: Progress = field(default=silent, repr=False)

    def __post_init__(self) -> None:
        # A program, unlike the command line, may give anything.
        for name in ("inventory", "state_dir"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(path))
        for name, choices in (("scope", get_args(Scope)), ("transport", get_args(TransportName))):
            if getattr(self, name) not in (*choices, getattr(Options, name)):
                fix = f"Use one of: {', '.join(choices)}"
                raise FabricctlError(f"There is no {name} {getattr(self, name)!r}.", fix)
        if (self.namespace or self.selector) and self.transport != "kubectl":
            fix = "Add --transport kubectl, or choose devices with --limit."
            raise FabricctlError("--namespace and --selector choose Kubernetes pods.", fix)
        if self.since is not None:
            parse_duration(str(self.since))
        if not (self.forks >= 1 and 0 < self.timeout <= LONGEST_TIMEOUT_S):
            fix = f"Give at least 1 fork, and a timeout above 0 and up to {LONGEST_TIMEOUT_S} s."
            raise FabricctlError("forks or timeout is out of range.", fix)


def state_directory(given: str | Path | None) -> Path:
    chosen = given or os.environ.get("FABRICCTL_STATE_DIR")
    if chosen:
        return Path(chosen)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "fabricctl"
