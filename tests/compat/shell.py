"""The lock and the undo folder of a Linux device, under a real `sh` in a folder of our own."""

import json
import os
import subprocess

from fabricctl.drivers.posix import PosixTransaction
from fabricctl.model.requests import Reply

RUN = "20260101-000000-abcdef"


def transaction(site, run=RUN):
    return PosixTransaction(run, str(site.folder / "run"))


def send(requests):
    (request,) = requests
    done = subprocess.run(request.argv, input=request.stdin or "", capture_output=True, text=True)
    return [Reply(done.stdout, done.stderr, done.returncode)]


def packed(site):
    """Without the timer's `pid`, which would be another process's by the time it is used."""
    paths = [path for path in sorted((site.folder / "run").rglob("*")) if path.name != "pid"]
    links = {str(path): os.readlink(path) for path in paths if path.is_symlink()}
    files = {str(path): path.read_text() for path in paths if path.is_file()}
    return json.dumps({"files": files, "links": links}, indent=1) + "\n"


def unpack(site, text):
    for kind, entries in json.loads(text).items():
        for name, content in entries.items():
            (path := site.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(content) if kind == "links" else path.write_text(content)
