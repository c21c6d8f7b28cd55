import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from fabricctl.model.findings import Bandwidth, Finding, Latency, Report, Severity, Unchecked
from fabricctl.watch.base import Cycle, Incident
from tests.services.daemons import program

HOSTILE = '<script>"a"\\b\n</script> <!channel> @everyone \x1b[2J \udc80'


def finding(component="leaf1:swp49->spine1:swp1", kind="silent-loss", severity=Severity.ERROR):
    return Finding(
        kind, severity, component, "Drops 5%", ("50 of 1,000 lost",), "Replace the cable"
    )


def incident(number, *args, **keywords):
    return Incident(number, finding(*args, **keywords), "probe", 1_800_000_000.0)


def cycle(**events):
    return Cycle(1_800_000_000.0, "probe", Report(), 1.0, **events)


def full_report():
    return Report(
        (finding(), finding(HOSTILE, "drift", Severity.WARNING)),
        (Unchecked("gpu03", "timed out"),),
        coverage={"devices": (7, 8), "cables": (0, 0)},
        detectable_loss=0.001,
        latency=Latency(9.0, 14.0, 8.0, 1.0, 50.0),
        bandwidth=tuple(
            Bandwidth("builtin", "host", "p2p", "pair", ("a:r", "b:r"), size, rate, rate)
            for size, rate in ((8, 0.1), (2**20, 10.0), (2**20, 40.0), (2**20, 42.0))
        ),
    )


def promtool(*args, given=None):
    done = subprocess.run(
        [program("promtool", "prometheus"), *args], input=given, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Webhook:
    """Takes Apprise's JSON, or answers 503 while it is down."""

    def __init__(self):
        self.messages, self.refused, self.down = [], 0, False
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                is_down = hook.down
                if is_down:
                    hook.refused += 1
                else:
                    hook.messages.append(message)
                self.send_response(503 if is_down else 200)
                self.end_headers()

            def log_message(self, *args):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server.server_port}/secret-path"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()
