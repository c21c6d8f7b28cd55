"""The sweep of queue pairs, and what both stress tests do about others' jobs and bad input."""

import pytest

from fabricctl import api
from fabricctl.model.errors import FabricctlError
from fabricctl.sim.collectives import CACHED_QUEUE_PAIRS, LEFT_WHEN_EXHAUSTED
from fabricctl.smoke.stress.queue_pairs import counts, fall
from tests.probe.site import clos, unmapped
from tests.smoke.bench import named
from tests.smoke.stressed import A, B, Stressed, leaf, reasons
from tests.support import fabricctl
from tests.systems.site import Site, chain

BOTH = pytest.mark.parametrize("test", ["incast", "queue-pairs"])
FEW = {"queue_pairs": 16}
PAIR = clos(1, 0, 2)


def busy(bench, *hosts):
    for host in hosts:
        bench.fabric.device(host).make_busy(job=True)
    return bench


def test_the_sweep_finds_where_throughput_falls():
    report = Stressed(PAIR).run("queue-pairs")

    (sweep,) = report.sweeps
    assert [step.queue_pairs for step in sweep.steps] == [4, 16, 64, 256, 512, 1024, 2048, 4096]
    assert (sweep.falls_at, sweep.limit) == (2 * CACHED_QUEUE_PAIRS, None)
    (finding,) = report.findings
    assert (finding.kind, finding.severity, finding.places) == (
        "slow-collective",
        "warning",
        (A, B),
    )
    assert "Keep jobs to 1,024" in finding.fix


def test_noise_is_no_fall_and_large_writes_hide_the_cache():
    for seed in range(5):
        report = Stressed(PAIR, seed=seed).run("queue-pairs", size=2**21)
        assert (report.status, report.findings, report.sweeps[0].falls_at) == ("healthy", (), None)


@pytest.mark.parametrize(
    ("gbps", "at"),
    [
        ([100, 98, 60, 40], 2),
        ([100, 98, 50, 97], None),
        ([100, 190, 100, 95], None),
        ([40, 80, 100, 100, 60], 4),
        ([100, 95, 85, 75, 62, 50], 4),
        ([100], None),
        ([], None),
    ],
)
def test_a_fall_is_one_that_lasts(gbps, at):
    assert fall(gbps) == at


def test_the_sweep_ends_where_it_is_told():
    assert (counts(5), counts(3000)[-2:]) == ([4, 5], [2048, 3000])


@pytest.mark.parametrize("nic", [A, B])
def test_the_nic_that_runs_out_is_named_with_its_limit(nic):
    report = Stressed(PAIR, (nic, "qp-exhaustion")).run("queue-pairs", include_busy=True)

    (sweep,) = report.sweeps
    assert (sweep.limit, sweep.steps[-1].queue_pairs) == (LEFT_WHEN_EXHAUSTED, 16)
    assert named(report) == [("qp-exhaustion", nic)] and "max_qp" in report.findings[0].fix
    assert ("partner's limit" in reasons(report)) == (nic == B)


@BOTH
@pytest.mark.parametrize(
    ("fault", "found"),
    [
        (("gpu02", "memlock-low"), ("memlock-low", B)),
        ((B, "black-hole", 1.0), ("collective-failed", f"{B}->{A}")),
    ],
)
def test_a_trial_that_fails_gives_its_cause(test, fault, found):
    report = Stressed(clos(1, 0, 3), fault).run(test, **FEW)

    assert named(report) == [found] and "the test ended at" in reasons(report)


@BOTH
def test_a_leaf_with_a_job_is_refused_and_the_others_are_tested(test):
    bench = busy(Stressed(clos(2, 1, 4)), "gpu04")
    report = bench.run(test, **FEW)

    assert bench.hosts_that_sent() <= {f"gpu0{n}" for n in range(5, 9)}
    assert [each.receiver for each in (*report.incasts, *report.sweeps)] == ["gpu05:rail0"]
    assert f"{A} it would load leaf1, where gpu04 is busy" in reasons(report)


@BOTH
def test_insisting_on_the_switches_still_spares_the_busy_host(test):
    bench = busy(Stressed(clos(1, 0, 4)), "gpu02")
    with pytest.raises(FabricctlError, match="leaf1, where gpu02 is busy"):
        bench.run(test, **FEW)
    assert not bench.hosts_that_sent()

    assert "gpu02 spared" in reasons(bench.run(test, allow_disruption=True, **FEW))
    assert "gpu03" in bench.hosts_that_sent() and "gpu02" not in bench.hosts_that_sent()

    bench.run(test, include_busy=True, **FEW)
    assert "gpu02" in bench.hosts_that_sent()


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: busy(Stressed(clos(4, 1, 1)), "gpu04"), "spine1, where gpu04 is busy"),
        (lambda: Stressed(clos(1, 0, 4), limit="gpu0[1-3]"), "gpu04 may be busy: it is outside"),
        (lambda: Stressed(clos(1, 0, 4), ("gpu04", "unreachable")), "gpu04 may be busy"),
        (lambda: Stressed(clos(1, 0, 3, scope="tenant")), "other tenants"),
        (lambda: Stressed(PAIR, known=unmapped(PAIR), limit="hosts"), "switches are not known"),
        (lambda: busy(Stressed(clos(2, 1, 3, routing="valiant")), "gpu06"), "gpu06 is busy"),
    ],
)
def test_switches_that_may_carry_a_job_are_refused(make, why):
    bench = make()
    with pytest.raises(FabricctlError, match=why) as refusal:
        bench.run("queue-pairs", receivers="gpu01", **FEW)

    assert "--allow-disruption" in refusal.value.fix and not bench.hosts_that_sent()


def test_every_nic_of_the_named_hosts_receives_and_no_leaf_has_two_incasts_at_once():
    report = Stressed(clos(2, 1, 3, rails=2)).run("incast", receivers="gpu0[1-2]")

    turns = [incast.receiver for incast in report.incasts]
    assert turns == [A, "gpu01:rail1", B, "gpu02:rail1"]
    assert all(s.endswith(i.receiver[-5:]) for i in report.incasts for s in i.senders)


def test_ctrl_c_closes_every_session():
    bench = Stressed(clos(1, 0, 3))

    def interrupt(seconds):
        if bench.hosts_that_sent():
            raise KeyboardInterrupt

    bench.transport.sleep = interrupt
    with pytest.raises(KeyboardInterrupt):
        bench.run("incast")


def test_two_hosts_are_too_few_for_an_incast():
    report = Stressed(PAIR).run("incast")

    assert report.status == "incomplete" and "it takes 2 other idle hosts" in reasons(report)


def test_the_command_prints_the_curve_and_the_api_returns_it(tmp_path):
    site = Site(tmp_path, chain("sonic"))
    done = fabricctl("smoke", "--stress", "queue-pairs", "-i", site.path, "--simulate")
    assert done.code == 0 and "throughput falls from 2,048" in done.out
    bars = [line.count("#") for line in done.out.splitlines() if "#" in line]
    assert len(bars) == 8 and bars[-1] < 0.7 * bars[0]

    options = api.Options(inventory=site.path, simulate=True)
    (sweep,) = api.smoke(options, stress="queue-pairs", queue_pairs=20, receivers="gpu02")["sweeps"]
    assert (sweep["receiver"], [s["queue_pairs"] for s in sweep["steps"]]) == (B, [4, 16, 20])


@BOTH
def test_a_dry_run_shows_the_plan_and_starts_no_rank(tmp_path, monkeypatch, test):
    monkeypatch.delattr("fabricctl.sim.collectives.answer")
    site = Site(tmp_path, leaf(3))
    words = ("smoke", "--stress", test, "--dry-run")

    (planned,) = site.run(*words).json["tests"]
    assert (planned["receiver"], planned["senders"][0], planned["switches"]) == (A, B, ["leaf1"])
    shown = fabricctl(*words, "-i", site.path, "--simulate")
    assert shown.code == 0 and f"{A} from {B}" in shown.out and "Nothing was sent" in shown.out
    refused = site.run(*words, "--limit", "!gpu03")
    assert (refused.code, refused.json["tests"]) == (3, [])


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--stress flood", "incast or queue-pairs"),
        ("--receivers gpu01", "--receivers is only for --stress"),
        ("--queue-pairs 0", "--queue-pairs is only for --stress"),
        ("--allow-disruption", "--allow-disruption is only for --stress"),
        ("--stress incast --queue-pairs 64", "--queue-pairs does not go with --stress incast"),
        ("--stress incast --pattern gather", "--pattern does not go with"),
        ("--stress incast --runner perftest", "--runner does not go with"),
        ("--stress incast --hostfile hosts", "--hostfile does not go with"),
        ("--stress queue-pairs --queue-pairs 0", "from 5 to 262144"),
        ("--stress incast --receivers gpu9", '--receivers: "gpu9" matches no'),
        ("--stress incast --receivers sw1", "selects no host"),
    ],
)
def test_bad_input_is_refused(tmp_path, words, said):
    site = Site(tmp_path, chain("sonic"))
    done = fabricctl("smoke", *words.split(), "-i", site.path, "--simulate")

    assert done.code == 2 and said in done.err
