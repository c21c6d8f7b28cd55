"""A bench's switch behind a real SSH server on loopback."""

import os
from contextlib import closing, contextmanager
from dataclasses import replace
from unittest.mock import patch

from fabricctl.model.requests import Cli
from fabricctl.sim.serve import USER, serve
from fabricctl.transport.factory import open_transport
from tests.drivers.switch.bench import Bench


@contextmanager
def serving(bench, conduct, **ssh):
    """Gives a function that logs in to `leaf`."""
    with patch.dict(os.environ):
        os.environ.pop("SSH_AUTH_SOCK", None)
        with (
            serve(bench.fabric, conduct) as inventory,
            closing(open_transport("paramiko", timeout=120)) as transport,
        ):
            leaf = inventory.switches["leaf"]

            def login(user=USER):
                switch = replace(leaf, ssh=replace(leaf.ssh, user=user, **ssh))
                return closing(transport.connect(switch, bench.driver.access))

            yield login


class OverSsh(Bench):
    """Every read and step goes through `login`, which `serving` gives."""

    user = USER

    def session(self):
        return self.login(self.user)

    def do(self, verb, *args, relay=None):
        with self.session() as session:

            def send(requests):
                return session.batch(requests, stop_on_error=True)

            step = getattr(self.driver.transaction(self.device, None, "run-1"), verb)
            return step(relay(send) if relay else send, *args)


def impatient(session, line):
    """Sends as usual, but soon gives up on the reply to `line`."""
    return lambda asked: session.batch([Cli(r.line, 0.3) if line in r.line else r for r in asked])
