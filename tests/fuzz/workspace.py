"""The folder and small fabric in which the targets read their inputs."""

from contextlib import suppress
from functools import cache

import typer

from fabricctl.cli import main
from tests.fuzz import fabrics

PAIR = fabrics.inventory("linux").replace("gpu1", "gpu[1-2]").replace("swp1", "swp[1-2]")


@cache
def _command(name):
    return typer.main.get_command(main.build([name]))


def run(*words):
    """As the command line, but a bug keeps its traceback."""
    with suppress(SystemExit):
        _command(words[0]).main([str(word) for word in words], prog_name="fabricctl")


class Workspace:
    def __init__(self, folder, samples):
        self._folder, self._samples = folder, samples
        self._file, self._state = folder / "input", folder / "state"
        self._inventory = folder / "inventory.yml"
        self._inventory.write_text(PAIR)
        self._on = ("-i", self._inventory, "--simulate", "--state-dir", self._state)

    def _through(self, path, *command):
        def read(text):
            self._written(path, text)
            run(*command)

        return read

    def _written(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogatepass"))
        return path

    def _read(self, *patterns):
        paths = sorted(path for pattern in patterns for path in self._samples.glob(pattern))
        return [path.read_text(errors="replace")[:30_000] for path in paths]
