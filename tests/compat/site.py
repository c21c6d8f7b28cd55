"""A release's stored files, put back where that release kept them."""

import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from fabricctl.api._connect import Options, load_inventory
from fabricctl.change.applied import Applies
from tests.support import fabricctl

RELEASES = Path(__file__).with_name("releases")
NEWEST = max(RELEASES.iterdir(), key=lambda path: [int(n) for n in path.name.split(".")])
# In the stored files, this stands for the folder of the inventory.
FOLDER = "/srv/fabric"
# Under the state directory. They are spelled out here, since a file that moves is lost as well.
PLACES = {
    "simulation.json": "simulations/{key}.json",
    "journal.jsonl": "runs/{run}.jsonl",
    "applied.json": "applied/{key}-simulated.json",
    "counters.json": "counters/{key}-simulated.json",
    "healing.json": "healing/{key}-simulated/journal.json",
    "outbox.json": "watch/{key}-simulated-outbox/outbox-{receiver}.json",
    "history.sql": "history-simulated.sqlite3",
    "lab.json": "fabricctl-lab-stored/record.json",
}


class Site:
    def __init__(self, folder, release=None):
        self.folder, self.release = folder.resolve(), release
        self.state, self.inventory = self.folder / "state", self.folder / "inventory.yml"
        self.key = hashlib.sha256(bytes(self.inventory)).hexdigest()[:16]
        self.run_name = self.receiver = ""
        if release:
            self.run_name = json.loads(self.stored("journal.jsonl").partition("\n")[0])["run"]
            self.restore("inventory.yml", "profile.yml")

    def path(self, name):
        if name in PLACES:
            names = {"key": self.key, "run": self.run_name, "receiver": self.receiver}
            return self.state / PLACES[name].format(**names)
        return self.folder / ("profiles/site.yml" if name == "profile.yml" else name)

    def portable(self, text):
        """An `applied` file holds its journals' sizes, which count the path in their headers."""
        return _resized(text, len(FOLDER) - self._length).replace(str(self.folder), FOLDER)

    def stored(self, name):
        text = (self.release / name).read_text()
        return _resized(text, self._length - len(FOLDER)).replace(FOLDER, str(self.folder))

    def restore(self, *names):
        """`simulation-shut.json` goes to the place of `simulation.json`."""
        for name in names:
            self.write(Path(name).stem.partition("-")[0] + Path(name).suffix, self.stored(name))

    def write(self, name, text):
        (path := self.path(name)).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".sql"):
            with closing(sqlite3.connect(path)) as history:
                history.executescript(text)
        else:
            path.write_text(text)

    def notify(self, url):
        self.receiver = hashlib.pbkdf2_hmac("sha256", url.encode(), b"fabricctl", 50_000).hex()[:16]

    def run(self, *words):
        return fabricctl(*words, "-i", self.inventory, "--state-dir", self.state, "--simulate")

    def applies(self):
        return Applies(load_inventory(Options(inventory=self.inventory)), self.state, True)

    @property
    def _length(self):
        return len(json.dumps(str(self.folder))) - 2


def _resized(text, growth):
    if not text.startswith('{"format": "fabricctl/applied/'):
        return text
    document = json.loads(text)
    document["journals"] = {run: size + growth for run, size in document["journals"].items()}
    return json.dumps(document)
