"""The targets that need a state directory: each file that the product stores and reads back."""

import json
import re
import sqlite3
import zlib
from contextlib import closing
from functools import cached_property
from types import SimpleNamespace

from fabricctl.api._connect import Options, load_inventory
from fabricctl.change.applied import Applies
from fabricctl.change.runs import RUN_NAME
from fabricctl.lab.home import Lab
from fabricctl.watch.notifier import Outbox
from tests.fuzz.workspace import PAIR, Workspace, run
from tests.support import ROOT

OUTBOX = {
    "format": "fabricctl/outbox/1",
    "waiting": [{"level": "error", "headline": "a", "text": "b", "numbers": [1]}],
    "pages": {"key": [1]},
}
HEALING = {
    "format": "fabricctl/healing/1",
    "records": [
        {"component": "gpu1", "action": "drain", "stage": "out", "since": 1e9, "wait": 60},
        {
            "component": "gpu1:rail0->leaf1:swp1",
            "action": "link",
            "stage": "out",
            "ends": [["leaf1", "swp1"], ["gpu1", "rail0"]],
            "next_try": 1e9,
            "touched": 1e9,
        },
    ],
    "events": [{"at": 1e9, "title": "a", "body": "b"}],
}


class StoredTargets(Workspace):
    def waivers(self):
        waiver = '{kind: mtu-mismatch, component: "leaf*:swp[1-2]", reason: a, until: 2040-03-31}'
        self._restore()
        path = self._folder / "waived.yml"
        read = self._through(path, "audit", "--from", self._state / "snapshot", "-i", path)
        return [f"waivers:\n  - {waiver}\n"], lambda text: self._restore() or read(PAIR + text)

    def plan(self):
        words = "apply", self._state / "plan.json", "--yes", "--allow-disruption", "--no-probe"
        return self._stored("plan.json", *words, *self._on)

    def snapshot(self):
        return self._stored("snapshot", "audit", "--from", self._state / "snapshot")

    def snapshot_to_compare(self):
        return self._stored("snapshot", "diff", self._state / "earlier", self._state / "snapshot")

    def snapshot_to_plan(self):
        return self._stored("snapshot", "plan", "--from", self._state / "snapshot")

    def observations(self):
        return self._stored("flows", "locate", self._state / "flows", *self._on)

    def journal(self):
        return self._stored("runs/*", "rollback", "last", "--yes", *self._on[2:])

    def journal_to_resume(self):
        return self._stored("runs/*", "resume", "last", "--yes", *self._on[2:])

    def journal_to_list(self):
        return self._stored("runs/*", "runs", *self._on[3:])

    def journal_in_history(self):
        return self._stored("runs/*", "history", "--changes", *self._on[2:])

    def lab_record(self):
        lab = SimpleNamespace(directory=self._folder)
        valid = (ROOT / "tests/compat/releases/0.1.0/lab.json").read_text()
        path = self._folder / "record.json"
        return [valid], lambda text: self._written(path, text) and Lab.record(lab)

    def last_apply(self):
        (path,) = (each for each in self._kept if each.match("applied/*.json"))
        applies = Applies(load_inventory(Options(inventory=self._inventory)), self._state, True)
        valid = RUN_NAME.sub("RUN", self._kept[path].decode())
        return [valid], lambda text: self._written(path, text) and applies.last()

    def baseline(self):
        return self._stored("counters/*", "audit", *self._on)

    def simulation(self):
        """Less the models' own states, which are taken as they are."""
        (text,), read = self._stored("simulations/*.json", "audit", *self._on)
        return [json.dumps(json.loads(text) | {"devices": {}})], read

    def healing_journal(self):
        (baseline,) = (each for each in self._kept if each.match("counters/*"))
        path = self._state / "healing" / baseline.stem / "journal.json"
        return [json.dumps(HEALING)], self._through(path, "healing", "list", *self._on)

    def outbox(self):
        class Silent:
            key = name = "silent"
            pages = {}  # noqa: RUF012

            def deliver(self, notices):
                return True

        def read(text):
            self._written(self._folder / "outbox-silent.json", text)
            outbox = Outbox(Silent(), self._folder, print)
            outbox.close()
            outbox.thread.join()

        return [json.dumps(OUTBOX)], read

    def history(self):
        return self._row("incidents", "history", *self._on[2:])

    def history_to_add_to(self):
        return self._row("incidents", "audit", "--record", *self._on)

    def history_of_runs(self):
        return self._row("runs", "history", "--runs", *self._on[2:])

    def history_of_changes(self):
        return self._row("changes", "history", "--changes", *self._on[2:])

    def history_of_fabrics(self):
        return self._row("fabrics", "audit", "--record", *self._on)

    def history_of_settings(self):
        return self._row("settings", "audit", "--record", *self._on)

    def _row(self, table, *command):
        """A table's last row as JSON. JSON in its last column is on a line of its own."""
        (path,) = (each for each in self._kept if each.suffix == ".sqlite3")
        self._restore()
        with closing(sqlite3.connect(path)) as db:
            (number, *row) = db.execute(f"SELECT rowid, * FROM {table}").fetchall()[-1]
        is_packed, width = table == "settings", len(row)
        inner = row.pop() if is_packed or table == "incidents" else ""
        inner = zlib.decompress(inner).decode() if is_packed else inner
        # Their order depends on the second in which each step of the run fell.
        inner = re.sub(r'(?<="changes_before": )\[.*?\]', '["leaf1:swp1 mtu: 1 -> 2"]', inner)

        def read(text):
            self._restore()
            columns, _, last = text.replace("FOLDER", str(self._folder)).partition("\n")
            with closing(sqlite3.connect(path)) as db, db:
                try:
                    last = zlib.compress(last.encode()) if is_packed else last
                    values = (*json.loads(columns), *[last] * bool(inner))
                    db.execute(f"DELETE FROM {table} WHERE rowid = ?", (number,))
                    db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * width)})", values)
                except (ValueError, TypeError, OverflowError, RecursionError, sqlite3.Error):
                    return
            run(*command)

        return [f"{json.dumps(row)}\n{inner}".replace(str(self._folder), "FOLDER")], read

    @cached_property
    def _kept(self):
        """The state directory, once the product has written every kind of file to it."""
        self._state.mkdir(exist_ok=True)
        run("apply", "--yes", "--allow-disruption", "--no-probe", *self._on)
        run("snapshot", "-o", self._state / "earlier", *self._on)
        run("audit", "--record", *self._on)
        run("sim", "break", "leaf1:swp1", "--kind", "mtu-mismatch", *self._on[:2], *self._on[3:])
        run("plan", "-o", self._state / "plan.json", *self._on)
        run("audit", "--record", *self._on)
        run("snapshot", "--for-plan", "-o", self._state / "snapshot", *self._on)
        run("probe", "--detect", "5%", "-o", self._state / "flows", *self._on)
        return {path: path.read_bytes() for path in self._state.rglob("*") if path.is_file()}

    def _restore(self):
        for each in set(self._state.glob("runs/*")) - self._kept.keys():
            each.unlink()
        for each, content in self._kept.items():
            each.write_bytes(content)

    def _stored(self, pattern, *command):
        (path,) = (each for each in self._kept if each.match(pattern))

        # What differs from one run of the tests to the next would change what is damaged.
        folder, stem = str(self._folder), path.stem if "runs" in pattern else "RUN"

        def read(text):
            self._restore()
            self._through(path, *command)(text.replace("FOLDER", folder).replace("RUN", stem))

        return [self._kept[path].decode().replace(folder, "FOLDER").replace(stem, "RUN")], read
