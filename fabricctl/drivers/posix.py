"""A lock and a self-undo timer for any Linux-based device, with only `sh` and coreutils."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from fabricctl.drivers.base import Rejected, Transaction
from fabricctl.model.requests import Command, Reply, Run, Send

# In memory, so that a reboot, which loses the change, also frees the device.
DIRECTORY = "/run/fabricctl"

# `lock` is a symbolic link to its format and the run's name. `step` points at the latest change's
# own folder, whose `run` holds the same two words. There one rename settles the change's fate:
# `armed` becomes `kept` or `fired`, whichever comes first.
SCRIPT = r"""# fabricctl transaction
verb=$1 dir=$2 run=$3
umask 077
refuse() { echo "$1" >&2; exit 1; }
lock=fabricctl/lock/1 undo=fabricctl/undo/1
holder() { held=$(readlink "$dir/lock"); echo "${held#* }"; }
known() {
  [ -z "$2" ] || [ "$2" = "$3" ] ||
    refuse "$1 has the format $2, which is newer than this version reads"
}
known_lock() { held=$(readlink "$dir/lock"); known "$dir/lock" "${held%% *}" $lock; }
step=$(readlink "$dir/step") && read -r form owner <"$step/run" || step=$dir/none form= owner=
if [ "$verb" != unlock ]; then known_lock; known "$dir/step" "$form" $undo; fi
pending() {
  [ ! -e "$step/kept" ] && [ ! -e "$step/done" ] && [ -s "$step/pid" ] &&
    kill -0 "$(cat "$step/pid")" 2>/dev/null
}
case $verb in
lock)
  mkdir -p "$dir" || exit
  if [ "$owner" != "$run" ] && pending; then
    refuse "run $owner has a change here that is waiting to undo itself"
  fi
  why=$(ln -s -- "$lock $run" "$dir/lock" 2>&1) || [ "$(holder)" = "$run" ] || {
    [ -L "$dir/lock" ] && why="locked by run $(holder)"
    refuse "$why"
  } ;;
unlock)
  if [ "$4" = force ] || [ "$(holder)" = "$run" ]; then known_lock; rm -f "$dir/lock"; fi ;;
arm)
  [ ! -L "$dir/lock" ] || [ "$(holder)" = "$run" ] || refuse "locked by run $(holder)"
  if pending; then refuse "run $owner has a change here that is not confirmed yet"; fi
  mkdir -p "$dir" && rm -rf "$step" && step=$(mktemp -d "$dir/step.XXXXXX") &&
    echo "$undo $run" >"$step/run" && cat >"$step/armed" && ln -sfn "$step" "$dir/step" || exit
  [ "$4" != none ] || exit 0
  # A scope of its own, or logind may end the timer with our login.
  scope="systemd-run --scope --quiet --no-ask-password"
  [ -d /run/systemd/system ] && $scope true >/dev/null 2>&1 || scope=
  detach=$(command -v setsid || echo nohup)
  $detach $scope sh -c '
    cd "$0" && echo $$ >pid || exit
    clock() { IFS=. read -r now rest </proc/uptime; }
    clock; end=$((now + $1))
    while [ -e armed ] && clock && [ "$now" -le "$end" ]; do sleep 1; done
    mv armed fired && { sh fired >log 2>&1; echo $? >done; }
  ' "$step" "$4" </dev/null >/dev/null 2>&1 &
  tries=0
  until [ -s "$step/pid" ]; do
    tries=$((tries + 1))
    [ $tries -lt 400 ] || { rm -rf "$step" "$dir/step"; refuse "the undo timer did not start"; }
    sleep 0.05
  done ;;
confirm)
  [ "$owner" = "$run" ] || refuse "it has no record of the change: it may have restarted"
  mv "$step/armed" "$step/kept" 2>/dev/null || [ -e "$step/kept" ] ||
    refuse "the change was undone before it was confirmed" ;;
abort)
  [ "$owner" = "$run" ] || exit 0
  if mv "$step/armed" "$step/fired" 2>/dev/null; then
    sh "$step/fired" >"$step/log" 2>&1
    status=$?
    echo $status >"$step/done"
    [ $status = 0 ] || refuse "the undo failed: $(cat "$step/log")"
  fi
  while pending; do sleep 0.1; done ;;
esac
"""

# Goes on after a failure, so that as much as possible is put back.
STEP = 'step() { text=$1; shift; printf %s "$text" | "$@" >/dev/null || failed=1; }'
SYSTEM_PATH = "PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_UNDO_TIMEOUT_S = 300.0


def step_line(command: Command) -> str:
    """One command as a line of a script that defines `STEP`."""
    if not isinstance(command, Run):
        raise Rejected(f"`{command}` is not a program, so a shell cannot run it")
    return shlex.join(("step", command.stdin or "", *command.argv))


def complaint(reply: Reply) -> str:
    """What a failed command said, on one line."""
    return " ".join((reply.err or reply.out).split())[:300] or f"exit status {reply.status}"


def _in_brief(command: Command) -> str:
    """Without the text of a whole file, which would hide the program and the path."""
    if isinstance(command, Run) and "\n" in (command.stdin or "").strip():
        command = replace(command, stdin=None)
    return str(command)[:200]


class PosixTransaction(Transaction):
    """A write that fails part way is undone at once. One without a timer is final."""

    def __init__(self, run: str, directory: str = DIRECTORY) -> None:
        super().__init__(run)
        self.directory = directory

    def lock(self, send: Send) -> None:
        self._do(send, self._verb("lock"))

    def unlock(self, send: Send, *, force: bool = False) -> None:
        self._do(send, self._verb("unlock", "force" if force else "own"))

    def write(
        self, send: Send, commands: Sequence[Command], undo: Sequence[Command], timer_s: int | None
    ) -> str:
        script = "\n".join((SYSTEM_PATH, STEP, *map(step_line, undo), 'exit "${failed:-0}"\n'))
        self._do(send, self._verb("arm", "none" if timer_s is None else str(timer_s), stdin=script))
        for command, reply in zip(commands, send(commands) if commands else (), strict=False):
            if not reply.ok:
                problem = f"`{_in_brief(command)}` failed: {complaint(reply)}"
                try:
                    self.abort(send)
                except Rejected as error:
                    problem += f"; then {error}"
                raise Rejected(problem)
        if timer_s is None:
            self.confirm(send)
        return ""

    def confirm(self, send: Send) -> None:
        self._do(send, self._verb("confirm"))

    def abort(self, send: Send) -> None:
        self._do(send, self._verb("abort", timeout=_UNDO_TIMEOUT_S))

    def save(self, send: Send) -> None:
        """Linux keeps no saved configuration: see `Driver.persist`."""

    def _verb(
        self, verb: str, *args: str, stdin: str | None = None, timeout: float | None = None
    ) -> Run:
        argv = ("sh", "-c", SCRIPT, "fabricctl", verb, self.directory, self.run, *args)
        return Run(argv, root=True, stdin=stdin, timeout=timeout)

    def _do(self, send: Send, request: Run) -> None:
        (reply,) = send([request])
        if not reply.ok:
            raise Rejected(complaint(reply))
