"""Junos switches that are already in use. All inputs are constructed."""

from tests.drivers.switch.bench import Bench

PORT = "et-0/0/0"
ROUTED = f"set interfaces {PORT} unit 0 family inet\n"
VOICE = f"""
forwarding-classes class VOICE queue-num 5
classifiers dscp site forwarding-class VOICE loss-priority low code-points [ ef af31 ]
schedulers voice shaping-rate percent 10
scheduler-maps site forwarding-class VOICE scheduler voice
interfaces {PORT} scheduler-map site
interfaces {PORT} unit 0 classifiers dscp site
"""
ROCE = """
forwarding-classes class RDMA queue-num 3
forwarding-classes class RDMA no-loss
forwarding-classes class RDMA pfc-priority 3
classifiers dscp rdma forwarding-class RDMA loss-priority low code-points cs3
congestion-notification-profile rdma input dscp code-point 011000 pfc
interfaces et-* congestion-notification-profile rdma
interfaces et-* unit * classifiers dscp rdma
"""


def cos(text):
    return "".join(f"set class-of-service {line}\n" for line in text.strip().splitlines())


def switch(*texts, **options):
    bench = Bench("junos", **options)
    bench.model.type("\n".join(texts))
    return bench


def value(bench, setting, port=PORT):
    return bench.read().reading(port, setting).value
