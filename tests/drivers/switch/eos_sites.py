"""EOS switches that are already in use. All inputs are constructed."""

from fabricctl.model.requests import Cli
from fabricctl.sim.switch._indented import from_text
from tests.drivers.switch.bench import Bench

PORT, SECOND = "Ethernet1/1", "Ethernet2/1"
DOG = "priority-flow-control pause watchdog"
THEIRS = f"""
{DOG} default timeout 0.2
{DOG} default recovery-time 0.2
platform trident mmu queue profile SITE
   ingress headroom 200000
platform trident mmu queue profile SITE apply
qos profile SITE
   priority-flow-control on
   priority-flow-control priority 3 no-drop
   uc-tx-queue 1
      bandwidth percent 10
   uc-tx-queue 3
      no priority
      bandwidth percent 90
      random-detect ecn minimum-threshold 150 kbytes maximum-threshold 1500 kbytes
interface {PORT}
   mtu 9214
   service-profile SITE
"""


def in_use(text, ports=3, mode=None):
    bench = Bench("eos", mode, ports)
    for line, under in from_text(text).items():
        bench.model.running.setdefault(line, {}).update(under)
    bench.do("save")
    return bench


def typed(bench, *lines):
    return "".join(reply.out for reply in bench.send(*map(Cli, lines)))
