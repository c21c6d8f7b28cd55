# Promised for ever: see docs/compatibility.md. `make contract` adds, and never removes.
ansible doc_fragments site: [inventory, hosts, limit, transport, namespace, selector, scope, simulate,
  forks, timeout, accept_new_host_keys, password, sudo_password, state_dir, chdir, allow_incomplete]
ansible modules apply: [plan_file, allow_disruption, probe, returns devices, returns run, returns
    plan, returns complete, returns refused]
ansible modules audit: [since, returns status, returns report, returns complete, returns refused]
ansible modules plan: [dest, returns plan, returns devices, returns complete, returns refused]
ansible modules probe: [returns status, returns report, returns complete, returns refused]
ansible modules smoke: [patterns, size, seconds, include_busy, returns status, returns report, returns
    fit_hosts, returns complete, returns refused]
ansible playbooks: [apply, audit, plan, probe, rolling, smoke]
ansible roles fabric: [fabric_action, fabric_inventory, fabric_limit, fabric_python, fabric_transport,
  fabric_simulate, fabric_state_dir, fabric_forks, fabric_timeout, fabric_allow_disruption, fabric_allow_incomplete,
  fabric_probe_canaries, fabric_scheduler, fabric_scheduler_host, fabric_node, fabric_drain_timeout,
  fabric_drain_poll, fabric_probe_peers]
api: [FabricctlError, Options, apply, audit, diagnose, explain, plan, probe, resume, rollback, smoke]
api FabricctlError: ['0:message', '1:fix=''''']
api Options: [inventory=None, hosts=None, limit=None, simulate=False, scope=None, transport='paramiko',
  namespace=None, selector=None, scheduler=None, forks=32, timeout=30.0, accept_new_host_keys=False,
  state_dir=None, since=None, password=None, sudo_password=None, progress=...]
api apply: ['0:options', '1:plan_file=None', allow_disruption=False, probe=True]
api audit: ['0:options']
api diagnose: ['0:options', smoke=True, include_busy=False]
api explain: ['0:*files', options=None]
api plan: ['0:options']
api probe: ['0:options']
api resume: ['0:options', '1:run']
api rollback: ['0:options', '1:run']
api smoke: ['0:options', patterns=(), size=None, seconds=1.0, include_busy=False, runner='builtin',
  launcher=None, mpi=None, tool_dirs=(), env=None, stress=None, receivers=None, queue_pairs=None,
  allow_disruption=False]
counters: [pfc.P.rx, pfc.P.tx, pfc.P.rx_us, pfc.stalls, pause.rx, cnp.sent, roce.gaps, ecn.marked,
  drops.rx, drops.tx, drops.P, errors.crc, fec.corrected, fec.uncorrected, watchdog.fired, link.flaps,
  bytes.rx, bytes.tx]
exit codes: [healthy=0, faulty=1, incomplete=3, refused=2, bug=4, interrupted=130]
fabricctl: [--version]
fabricctl apply: [arg1, -y, --yes, --allow-disruption, --pause-after-canary, --no-probe, --undo-timer=,
  -v, --verbose, --json, -i=, --inventory=, $FABRICCTL_INVENTORY, --limit=, --simulate, --scope=,
  --scope=owner, --scope=tenant, --transport=, --transport=paramiko, --transport=openssh, --transport=srun,
  --transport=kubectl, --transport=ansible, --transport=local, --namespace=, --selector=, --forks=,
  --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR, --ask-pass, --ask-sudo-pass]
fabricctl audit: [--from=, --only=, --skip=, --record, --json, --html=, --junit=, --prometheus=, --since=,
  -i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=, --limit=, --simulate, --scope=, --scope=owner,
  --scope=tenant, --transport=, --transport=paramiko, --transport=openssh, --transport=srun, --transport=kubectl,
  --transport=ansible, --transport=local, --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys,
  --state-dir=, $FABRICCTL_STATE_DIR, --scheduler=, --ask-pass, --ask-sudo-pass]
fabricctl checks: [--json]
fabricctl completion: [arg1, arg1=bash, arg1=zsh, arg1=fish]
fabricctl counters: [--json, -i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=, --limit=, --simulate,
  --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko, --transport=openssh,
  --transport=srun, --transport=kubectl, --transport=ansible, --transport=local, --namespace=, --selector=,
  --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR, --ask-pass, --ask-sudo-pass]
fabricctl demo: [--seed=]
fabricctl diagnose: [--no-smoke, --include-busy, --record, --json, --html=, --junit=, --prometheus=,
  --since=, -i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=, --limit=, --simulate, --scope=, --scope=owner,
  --scope=tenant, --transport=, --transport=paramiko, --transport=openssh, --transport=srun, --transport=kubectl,
  --transport=ansible, --transport=local, --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys,
  --state-dir=, $FABRICCTL_STATE_DIR, --scheduler=, --ask-pass, --ask-sudo-pass]
fabricctl diff: [arg1, arg2, --json]
fabricctl discover: [--from=, --ansible=, --json, -i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=,
  --limit=, --simulate, --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko,
  --transport=openssh, --transport=srun, --transport=kubectl, --transport=ansible, --transport=local,
  --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR,
  --ask-pass, --ask-sudo-pass]
fabricctl explain: [arg1, --json, --html=, --junit=, --prometheus=, -i=, --inventory=, $FABRICCTL_INVENTORY,
  --hosts=, --limit=, --simulate, --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko,
  --transport=openssh, --transport=srun, --transport=kubectl, --transport=ansible, --transport=local,
  --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR,
  --ask-pass, --ask-sudo-pass]
fabricctl healing: []
fabricctl healing forget: [arg1, -i=, --inventory=, $FABRICCTL_INVENTORY, --simulate, --state-dir=,
  $FABRICCTL_STATE_DIR]
fabricctl healing keep: [arg1, -i=, --inventory=, $FABRICCTL_INVENTORY, --simulate, --state-dir=,
  $FABRICCTL_STATE_DIR]
fabricctl healing list: [--json, -i=, --inventory=, $FABRICCTL_INVENTORY, --simulate, --state-dir=,
  $FABRICCTL_STATE_DIR]
fabricctl healing return: [arg1, -i=, --inventory=, $FABRICCTL_INVENTORY, --simulate, --transport=,
  --transport=paramiko, --transport=openssh, --transport=srun, --transport=kubectl, --transport=ansible,
  --transport=local, --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys, --state-dir=,
  $FABRICCTL_STATE_DIR, --ask-pass, --ask-sudo-pass]
fabricctl health-check: [--drain, --budget=, --script, --json, -i=, --inventory=, $FABRICCTL_INVENTORY,
  --limit=, --simulate, --timeout=, --state-dir=, $FABRICCTL_STATE_DIR]
fabricctl history: [-i=, --inventory=, $FABRICCTL_INVENTORY, --since=, --open, --kind=, --component=,
  --changes, --runs, --simulate, --state-dir=, $FABRICCTL_STATE_DIR, --json, --hosts=]
fabricctl lab: []
fabricctl lab break: [arg1, --kind=, --rate=, --name=, $FABRICCTL_LAB, --json]
fabricctl lab down: [--name=, $FABRICCTL_LAB, --json]
fabricctl lab heal: [--name=, $FABRICCTL_LAB, --json]
fabricctl lab restart: [arg1, --name=, $FABRICCTL_LAB, --json]
fabricctl lab status: [--name=, $FABRICCTL_LAB, --json]
fabricctl lab up: [-o=, --output=, --host-count=, --leaves=, --spines=, --accelerator=, --accelerator=kvm,
  --accelerator=tcg, --name=, $FABRICCTL_LAB, --json]
fabricctl locate: [arg1, --json, --html=, --junit=, --prometheus=, -i=, --inventory=, $FABRICCTL_INVENTORY,
  --simulate, --state-dir=, $FABRICCTL_STATE_DIR]
fabricctl monitoring: []
fabricctl monitoring dashboard: []
fabricctl monitoring rules: []
fabricctl plan: [-o=, --output=, --check, --from=, -v, --verbose, --json, -i=, --inventory=, $FABRICCTL_INVENTORY,
  --hosts=, --limit=, --simulate, --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko,
  --transport=openssh, --transport=srun, --transport=kubectl, --transport=ansible, --transport=local,
  --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR,
  --ask-pass, --ask-sudo-pass]
fabricctl playbooks: []
fabricctl probe: [-o=, --output=, --tclass=, --detect=, --rate=, --within=, --dry-run, --record, --json,
  --html=, --junit=, --prometheus=, -i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=, --limit=, --simulate,
  --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko, --transport=openssh,
  --transport=srun, --transport=kubectl, --transport=ansible, --transport=local, --namespace=, --selector=,
  --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR, --ask-pass, --ask-sudo-pass]
fabricctl profile: []
fabricctl profile env: [arg1, -i=, --inventory=, $FABRICCTL_INVENTORY, --limit=, --fabric=, --library=,
  --format=, --format=shell, --format=nccl.conf, --format=json, --mode=, --mode=lossless, --mode=lossy,
  --mode=pfc-only, --adapter=, --json]
fabricctl profile explain: [arg1, -i=, --inventory=, $FABRICCTL_INVENTORY, --limit=, --fabric=, --setting=,
  --mode=, --mode=lossless, --mode=lossy, --mode=pfc-only, --adapter=, --os=, --gbps=, --metres=,
  --json]
fabricctl profile import: [--fabric=, --tclass=, --from=, -i=, --inventory=, $FABRICCTL_INVENTORY,
  --hosts=, --limit=, --simulate, --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko,
  --transport=openssh, --transport=srun, --transport=kubectl, --transport=ansible, --transport=local,
  --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR,
  --ask-pass, --ask-sudo-pass]
fabricctl profile list: [-i=, --inventory=, $FABRICCTL_INVENTORY, --keys, --json]
fabricctl profile show: [arg1, -i=, --inventory=, $FABRICCTL_INVENTORY, --limit=, --fabric=, --setting=,
  --mode=, --mode=lossless, --mode=lossy, --mode=pfc-only, --adapter=, --os=, --gbps=, --metres=,
  --json]
fabricctl render: [-o=, --output=, --from=, -i=, --inventory=, $FABRICCTL_INVENTORY, --limit=, --json]
fabricctl resume: [arg1, -y, --yes, --allow-disruption, --json, -i=, --inventory=, $FABRICCTL_INVENTORY,
  --simulate, --transport=, --transport=paramiko, --transport=openssh, --transport=srun, --transport=kubectl,
  --transport=ansible, --transport=local, --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys,
  --state-dir=, $FABRICCTL_STATE_DIR, --ask-pass, --ask-sudo-pass]
fabricctl rollback: [arg1, -y, --yes, --allow-disruption, --skip=, --json, -i=, --inventory=, $FABRICCTL_INVENTORY,
  --simulate, --transport=, --transport=paramiko, --transport=openssh, --transport=srun, --transport=kubectl,
  --transport=ansible, --transport=local, --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys,
  --state-dir=, $FABRICCTL_STATE_DIR, --ask-pass, --ask-sudo-pass]
fabricctl runs: [--state-dir=, $FABRICCTL_STATE_DIR, --json]
fabricctl schedule: []
fabricctl schedule cron: [arg1, --every=, --name=]
fabricctl schedule kubernetes: [arg1, --image=, --every=, --name=, --claim=]
fabricctl schedule systemd: [arg1, --every=, --name=, --user=, -o=, --output=]
fabricctl schema: [arg1, arg1=inventory, arg1=profile, arg1=layer, arg1=report]
fabricctl sim: []
fabricctl sim break: [arg1, --kind=, --rate=, --json, -i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=,
  --state-dir=, $FABRICCTL_STATE_DIR, --simulate]
fabricctl sim generate: [arg1, --host-count=, --rails=, --per-switch=, --uplinks=, --parallel=, --grid=,
  --os=]
fabricctl sim heal: [--json, -i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=, --state-dir=, $FABRICCTL_STATE_DIR,
  --simulate]
fabricctl sim reset: [-i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=, --state-dir=, $FABRICCTL_STATE_DIR,
  --simulate]
fabricctl sim serve: [-o=, --output=, -i=, --inventory=, $FABRICCTL_INVENTORY, --state-dir=, $FABRICCTL_STATE_DIR,
  --delay=]
fabricctl sim status: [--json, -i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=, --state-dir=, $FABRICCTL_STATE_DIR,
  --simulate]
fabricctl smoke: [--pattern=, --size=, --seconds=, --include-busy, --runner=, --launcher=, --mpi=,
  --tool-dir=, --env=, --stress=, --receivers=, --queue-pairs=, --allow-disruption, --hostfile=, --nodelist=,
  --dry-run, --json, --html=, --junit=, --prometheus=, -i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=,
  --limit=, --simulate, --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko,
  --transport=openssh, --transport=srun, --transport=kubectl, --transport=ansible, --transport=local,
  --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR,
  --ask-pass, --ask-sudo-pass]
fabricctl snapshot: [-o=, --output=, --for-plan, --json, --since=, -i=, --inventory=, $FABRICCTL_INVENTORY,
  --hosts=, --limit=, --simulate, --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko,
  --transport=openssh, --transport=srun, --transport=kubectl, --transport=ansible, --transport=local,
  --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR,
  --scheduler=, --ask-pass, --ask-sudo-pass]
fabricctl sudoers: [--user=, --exact, --json, -i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=, --limit=,
  --simulate, --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko, --transport=openssh,
  --transport=srun, --transport=kubectl, --transport=ansible, --transport=local, --namespace=, --selector=,
  --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR, --ask-pass, --ask-sudo-pass]
fabricctl topology: [--slurm, --json, -i=, --inventory=, $FABRICCTL_INVENTORY, --hosts=, --limit=,
  --simulate, --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko, --transport=openssh,
  --transport=srun, --transport=kubectl, --transport=ansible, --transport=local, --namespace=, --selector=,
  --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR, --ask-pass, --ask-sudo-pass]
fabricctl unlock: [arg1, --force, --json, -i=, --inventory=, $FABRICCTL_INVENTORY, --limit=, --simulate,
  --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko, --transport=openssh,
  --transport=srun, --transport=kubectl, --transport=ansible, --transport=local, --namespace=, --selector=,
  --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR, --ask-pass, --ask-sudo-pass]
fabricctl validate: [--json, --html=, --junit=, --prometheus=, -i=, --inventory=, $FABRICCTL_INVENTORY,
  --hosts=, --limit=, --simulate, --scope=, --scope=owner, --scope=tenant, --transport=, --transport=paramiko,
  --transport=openssh, --transport=srun, --transport=kubectl, --transport=ansible, --transport=local,
  --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys, --state-dir=, $FABRICCTL_STATE_DIR,
  --ask-pass, --ask-sudo-pass]
fabricctl watch: [--for=, --probe-every=, --audit-every=, --resolve-after=, --unreachable-after=,
  --keep=, --rate=, --detect=, --tclass=, --listen=, $FABRICCTL_LISTEN, --notify=, --notify-file=,
  --heal=, --heal-budget=, --heal-dry-run, --json, --html=, --junit=, --prometheus=, -i=, --inventory=,
  $FABRICCTL_INVENTORY, --hosts=, --limit=, --simulate, --scope=, --scope=owner, --scope=tenant, --transport=,
  --transport=paramiko, --transport=openssh, --transport=srun, --transport=kubectl, --transport=ansible,
  --transport=local, --namespace=, --selector=, --forks=, --timeout=, --accept-new-host-keys, --state-dir=,
  $FABRICCTL_STATE_DIR, --ask-pass, --ask-sudo-pass]
finding kinds: [acs-enabled, adapter-mismatch, application-error, arp-flux, audit-only, bit-errors,
  black-hole, busy, change-failed, changed-since, cnp-mismatch, collective-failed, conflict, cross-rail-unreachable,
  data-corruption, drift, driver-mismatch, dscp-mismatch, dscp-rewrite, ecmp-imbalance, ecn-disabled,
  firewall, firmware-mismatch, gdrcopy-missing, gid-inconsistent, gid-wrong, global-pause, gpu-nic-affinity,
  gpu-xid, gpudirect-off, gpudirect-slow, hca-selection, headroom-too-small, high-latency, host-rebooted,
  iommu-translating, link-degraded, link-down, link-flapping, link-layer-mismatch, lock-left, management-interface,
  measurement, memlock-low, mig-enabled, miscabled, mode-fallback, mtu-mismatch, nic-fault, no-subnet-manager,
  no-undo-timer, not-persistent, not-restored, not-saved, oom-kill, optics-degraded, other-owner,
  out-of-scope, out-of-service, pcie-bottleneck, pcie-degraded, pcie-errors, peer-lost, peer-not-ready,
  peer-undone, pending-reboot, pfc-deadlock-risk, pfc-mismatch, pfc-storm, pkey-mismatch, port-missing,
  qp-exhaustion, rank-failed, rdma-device-missing, shm-too-small, silent-loss, slow-collective, socket-fallback,
  socket-ifname, step-open, tool-missing, traffic-class-mismatch, trust-mismatch, ufm-alarm, unexplained-failure,
  unexplained-loss, unknown-adapter, unknown-link, unreachable, unsupported, untried-driver, version-mismatch,
  watchdog-disabled, unmanaged-switch, unused-override]
json fabricctl/checks/1: [format, checks, checks.rule, checks.kinds]
json fabricctl/counters/1: [format, simulated, ports, ports.component, ports.up, ports.gbps, ports.counters,
  ports.optics, unchecked, ports.counters.*, ports.optics.rx_dbm, ports.optics.tx_dbm, ports.optics.bias_ma,
  ports.optics.celsius]
json fabricctl/diff/1: [format, simulated, differences, differences.component, differences.setting,
  differences.old, differences.new, unchecked]
json fabricctl/discovery/1: [format, simulated, inventory, doubts, unchecked]
json fabricctl/environment/1: [format, fabric, variables, reasons, left_out, variables.*, reasons.*,
  left_out.*]
json fabricctl/faults/1: [format, simulated, faults, faults.component, faults.kind, faults.rate]
json fabricctl/history-report/1: [format, simulated, incidents, incidents.fabric, incidents.number,
  incidents.source, incidents.began_at, incidents.opened_at, incidents.resolved_at, incidents.outcome,
  incidents.finding, incidents.changes_before, changes, changes.fabric, changes.after, changes.at,
  changes.component, changes.setting, changes.old, changes.new, changes.run, runs, runs.fabric, runs.at,
  runs.command, runs.status, runs.errors, runs.warnings, runs.unchecked]
json fabricctl/lab-status/1: [format, state, inventory, accelerator, devices, devices.*, faults, faults.kind,
  faults.component, faults.rate]
json fabricctl/out-of-service/1: [format, simulated, out, out.component, out.action, out.reason, out.since,
  out.times, out.next_try, out.unsettled, actions, actions.at, actions.title, actions.body]
json fabricctl/plan/1: [format, simulated, limit, impact, refused, findings, unchecked, devices, changes,
  changes.component, changes.setting, changes.old, changes.new, changes.impact, changes.phase, changes.commands,
  changes.undo, changes.edit, devices.*]
json fabricctl/probe-estimate/1: [format, simulated, nics, flows, packets, packets_a_second, megabits_a_second,
  seconds, detect, unchecked]
json fabricctl/profile-list/1: [format, profiles, profiles.name, profiles.mode, profiles.summary,
  profiles.file, adapters, adapters.name, adapters.modes, adapters.summary, platforms, platforms.name,
  platforms.modes, platforms.summary, keys, keys.key, keys.scope, keys.unit, keys.meaning]
json fabricctl/profile/1: [format, fabrics, groups, groups.fabric, groups.layer, groups.settings,
  groups.derived, groups.unsupported, groups.components, notes, fabrics.*, fabrics.*.kind, fabrics.*.profile,
  fabrics.*.mode, fabrics.*.values, fabrics.*.values.*, fabrics.*.values.*.value, fabrics.*.values.*.text,
  fabrics.*.values.*.layer, fabrics.*.values.*.rule, fabrics.*.values.*.source, groups.settings.*,
  groups.settings.*.value, groups.settings.*.text, groups.settings.*.layer, groups.settings.*.rule,
  groups.settings.*.source, groups.derived.*, groups.derived.*.value, groups.derived.*.text, groups.derived.*.layer,
  groups.derived.*.rule, groups.derived.*.source, groups.unsupported.*]
json fabricctl/render/1: [format, files, findings]
json fabricctl/run/1: [format, run, status, steps, devices, simulated, findings, unchecked, steps.made,
  steps.total]
json fabricctl/runs/1: [format, runs, runs.run, runs.started, runs.status, runs.simulated, runs.inventory,
  runs.devices, runs.steps]
json fabricctl/saved-snapshot/1: [format, file, simulated, unchecked, coverage]
json fabricctl/smoke-preview/1: [format, simulated, hosts, nics, size, seconds, patterns, scopes,
  most_rounds, unchecked]
json fabricctl/stress-preview/1: [format, simulated, stress, seconds, tests, tests.turn, tests.receiver,
  tests.senders, tests.switches, tests.size, tests.steps, tests.steps.senders, tests.steps.queue_pairs,
  unchecked]
json fabricctl/sudoers/1: [format, user, commands]
json fabricctl/topology/1: [format, simulated, hosts, switches, links, links.name, links.from, links.to,
  links.gbps, links.metres, diameter, islands, oversubscription, all_to_all, single_points, unchecked,
  oversubscription.*]
json fabricctl/watch-event/1 action: [format, event, at, simulated, title, body]
json fabricctl/watch-event/1 coverage: [format, event, at, simulated, source, coverage, unchecked]
json fabricctl/watch-event/1 notice: [format, event, at, simulated, message]
json fabricctl/watch-event/1 opened: [format, event, at, simulated, incident, incident.number, incident.source,
  incident.began_at, incident.opened_at, incident.resolved_at, incident.outcome, incident.finding,
  incident.changes_before]
json fabricctl/watch-event/1 resolved: [format, event, at, simulated, incident, incident.number, incident.source,
  incident.began_at, incident.opened_at, incident.resolved_at, incident.outcome, incident.finding,
  incident.changes_before]
json fabricctl/watch-event/1 started: [format, event, at, simulated, open, open.number, open.source,
  open.began_at, open.opened_at, open.resolved_at, open.outcome, open.finding, open.changes_before]
json fabricctl/watch-event/1 stopped: [format, event, at, simulated, report]
json fabricctl/watch-event/1 worsened: [format, event, at, simulated, incident, incident.number, incident.source,
  incident.began_at, incident.opened_at, incident.resolved_at, incident.outcome, incident.finding,
  incident.changes_before]
left on devices: [/run/fabricctl, /etc/fabricctl/boot.sh, /etc/systemd/system/fabricctl-boot.service,
  /etc/udev/rules.d/99-zz-fabricctl.rules, /etc/security/limits.d/99-fabricctl.conf, /etc/udev/rules.d/90-fabricctl-switch.rules,
  /etc/sysctl.d/90-fabricctl-switch.conf, fabricctl-lock-, fabricctl_, fabricctl-, fabricctl/bad-nic]
metric fabricctl_bus_bandwidth_bytes_per_second: [memory, pattern, runner, scope, simulated, source,
  statistic]
metric fabricctl_coverage_ratio: [of, simulated, source]
metric fabricctl_detectable_loss_ratio: [simulated, source]
metric fabricctl_finding: [component, kind, severity, simulated, source]
metric fabricctl_findings: [kind, severity, simulated, source]
metric fabricctl_last_run_timestamp_seconds: [simulated, source]
metric fabricctl_round_trip_seconds: [simulated, source, statistic]
metric fabricctl_status: [simulated, source, status]
metric fabricctl_unchecked_components: [simulated, source]
metric fabricctl_watch_components_out: []
metric fabricctl_watch_cycle_duration_seconds: [source]
metric fabricctl_watch_cycle_timestamp_seconds: []
metric fabricctl_watch_failing_receivers: []
metric fabricctl_watch_start_timestamp_seconds: []
schema inventory: [version, ssh, ssh.user, ssh.config_file, ssh.accept_new_host_keys, ssh.password_env,
  ssh.enable_env, fabrics, fabrics.kind, fabrics.kind=roce, fabrics.kind=infiniband, fabrics.profile,
  fabrics.mode, fabrics.mode=lossless, fabrics.mode=lossy, fabrics.mode=pfc-only, fabrics.cross_rail,
  fabrics.routing, fabrics.routing=shortest, fabrics.routing=dimension-order, fabrics.routing=valiant,
  fabrics.routing=other, fabrics.lldp, fabrics.ufm, fabrics.ufm.url, fabrics.ufm.token_env, fabrics.ufm.ca_file,
  fabrics.scope, fabrics.scope=owner, fabrics.scope=tenant, fabrics.settings, groups, groups.settings,
  hosts, hosts.address, hosts.port, hosts.ssh, hosts.ssh.user, hosts.ssh.config_file, hosts.ssh.accept_new_host_keys,
  hosts.ssh.password_env, hosts.ssh.enable_env, hosts.groups, hosts.take_over, hosts.audit_only, hosts.settings,
  hosts.nics, hosts.nics.fabric, hosts.nics.netdev, hosts.nics.pci, hosts.nics.rdma, hosts.nics.adapter,
  hosts.nics.adapter=connectx-5, hosts.nics.adapter=connectx-6, hosts.nics.adapter=connectx-6dx, hosts.nics.adapter=connectx-7,
  hosts.nics.adapter=connectx-8, hosts.nics.adapter=bluefield-3, hosts.nics.adapter=thor, hosts.nics.adapter=thor2,
  hosts.nics.adapter=e810, hosts.nics.adapter=pollara, hosts.nics.adapter=efa, hosts.nics.adapter=soft-roce,
  hosts.nics.family, hosts.nics.family=ipv4, hosts.nics.family=ipv6, hosts.nics.bond, hosts.nics.shares,
  hosts.nics.settings, switches, switches.address, switches.port, switches.ssh, switches.ssh.user,
  switches.ssh.config_file, switches.ssh.accept_new_host_keys, switches.ssh.password_env, switches.ssh.enable_env,
  switches.groups, switches.take_over, switches.audit_only, switches.settings, switches.fabric, switches.os,
  switches.os=linux, switches.os=sonic, switches.os=cumulus, switches.os=eos, switches.os=nxos, switches.os=junos,
  switches.os=unmanaged, links, links.a, links.b, links.gbps, links.metres, waivers, waivers.kind,
  waivers.component, waivers.reason, waivers.until]
schema layer: [version, summary, extends, sources, rules, rules.why, rules.source, rules.when, rules.when.mode,
  rules.when.mode=lossless, rules.when.mode=lossy, rules.when.mode=pfc-only, rules.when.adapter, rules.when.os,
  rules.when.driver, rules.when.vendor_stack, rules.when.min_gbps, rules.when.max_gbps, rules.when.min_firmware,
  rules.set, takes, lacks, lacks.why, lacks.modes, lacks.modes=lossless, lacks.modes=lossy, lacks.modes=pfc-only,
  lacks.settings, lacks.when, lacks.when.mode, lacks.when.mode=lossless, lacks.when.mode=lossy, lacks.when.mode=pfc-only,
  lacks.when.adapter, lacks.when.os, lacks.when.driver, lacks.when.vendor_stack, lacks.when.min_gbps,
  lacks.when.max_gbps, lacks.when.min_firmware, avoids, avoids.why, avoids.modes, avoids.modes=lossless,
  avoids.modes=lossy, avoids.modes=pfc-only, avoids.settings, avoids.when, avoids.when.mode, avoids.when.mode=lossless,
  avoids.when.mode=lossy, avoids.when.mode=pfc-only, avoids.when.adapter, avoids.when.os, avoids.when.driver,
  avoids.when.vendor_stack, avoids.when.min_gbps, avoids.when.max_gbps, avoids.when.min_firmware,
  ranges, ranges.min, ranges.max, ranges.also, ranges.why, parameters, headroom, headroom=mlx5, headroom=switch,
  headroom=switch-wide, ecn_in, ecn_in=bytes, ecn_in=fill]
schema profile: [version, summary, extends, sources, rules, rules.why, rules.source, rules.when, rules.when.mode,
  rules.when.mode=lossless, rules.when.mode=lossy, rules.when.mode=pfc-only, rules.when.adapter, rules.when.os,
  rules.when.driver, rules.when.vendor_stack, rules.when.min_gbps, rules.when.max_gbps, rules.when.min_firmware,
  rules.set, mode, mode=lossless, mode=lossy, mode=pfc-only, settings, settings.adaptive_routing,
  settings.adaptive_routing=on, settings.adaptive_routing=off, settings.adaptive_routing=yes, settings.adaptive_routing=no,
  settings.arp.announce, settings.arp.ignore, settings.arp.rp_filter, settings.buffer.size, settings.buffer.total,
  settings.cable.length, settings.cc.ai_rate, settings.cc.alpha_update_g, settings.cc.alpha_update_interval,
  settings.cc.byte_reset, settings.cc.cc_mode, settings.cc.clamp_tgt_rate, settings.cc.clamp_tgt_rate_ati,
  settings.cc.cnp_prio_mode, settings.cc.dce_tcp_g, settings.cc.dce_tcp_rtt, settings.cc.gd, settings.cc.hai_rate,
  settings.cc.initial_alpha_value, settings.cc.max_rate, settings.cc.min_dec_fac, settings.cc.min_rate,
  settings.cc.min_time_between_cnps, settings.cc.rate_increase_byte_count, settings.cc.rate_increase_interval,
  settings.cc.rate_increase_threshold, settings.cc.rate_reduce_monitor_period, settings.cc.rate_to_set_on_first_cnp,
  settings.cc.threshold, settings.cc.time_reset, settings.cc.token_bucket_size, settings.cnp.dscp,
  settings.cnp.priority, settings.data.dscp, settings.data.priority, settings.data.share, settings.ecmp.hash,
  settings.ecmp.hash=dst-ip, settings.ecmp.hash=dst-port, settings.ecmp.hash=protocol, settings.ecmp.hash=src-ip,
  settings.ecmp.hash=src-port, settings.ecn.max, settings.ecn.max_fill, settings.ecn.min, settings.ecn.min_fill,
  settings.ecn.probability, settings.firmware.ATS_ENABLED, settings.firmware.DCBX_WILLING, settings.firmware.LINK_TYPE,
  settings.firmware.LLDP_NB_DCBX, settings.firmware.LLDP_NB_RX_MODE, settings.firmware.LLDP_NB_TX_MODE,
  settings.firmware.PCI_WR_ORDERING, settings.firmware.ROCE_ADAPTIVE_ROUTING_EN, settings.firmware.ROCE_CC_PRIO_MASK,
  settings.firmware.ROCE_CONTROL, settings.headroom.cell, settings.headroom.min, settings.headroom.size,
  settings.ib.routing, settings.ib.routing=ftree, settings.ib.routing=updn, settings.ib.routing=minhop,
  settings.ib.routing=ar-ftree, settings.ib.routing=ar-updn, settings.ib.service_level, settings.job.queue_pairs,
  settings.memlock, settings.mode, settings.mode=lossless, settings.mode=lossy, settings.mode=pfc-only,
  settings.mtu, settings.pfc.storm_guard, settings.pfc.threshold, settings.roce.force_tos, settings.roce.force_tos=on,
  settings.roce.force_tos=off, settings.roce.force_tos=yes, settings.roce.force_tos=no, settings.roce.roce_adp_retrans_en,
  settings.roce.roce_slow_restart_en, settings.roce.roce_tx_window_en, settings.roce.version, settings.switch.mtu,
  settings.watchdog.detect, settings.watchdog.enabled, settings.watchdog.enabled=on, settings.watchdog.enabled=off,
  settings.watchdog.enabled=yes, settings.watchdog.enabled=no, settings.watchdog.recover]
schema report: [format, status, status=healthy, status=faulty, status=incomplete, simulated, findings,
  findings.kind, findings.severity, findings.severity=error, findings.severity=warning, findings.severity=info,
  findings.component, findings.summary, findings.evidence, findings.fix, findings.alternatives, findings.confirm,
  findings.also, unchecked, unchecked.component, unchecked.reason, coverage, coverage.checked, coverage.total,
  detectable_loss, latency_us, latency_us.p50, latency_us.p99, latency_us.floor, latency_us.jitter,
  latency_us.resolution, bandwidth, bandwidth.runner, bandwidth.memory, bandwidth.memory=host, bandwidth.memory=gpu,
  bandwidth.pattern, bandwidth.scope, bandwidth.ranks, bandwidth.size, bandwidth.algbw, bandwidth.busbw,
  bandwidth.limit, bandwidth.steps_us, bandwidth.groups, rounds, incasts, incasts.receiver, incasts.senders,
  incasts.mode, incasts.congested, incasts.ecn, incasts.ecn=acted, incasts.ecn=silent, incasts.ecn=unknown,
  incasts.cnp, incasts.cnp=acted, incasts.cnp=silent, incasts.cnp=unknown, incasts.pfc, incasts.pfc=acted,
  incasts.pfc=silent, incasts.pfc=unknown, incasts.in_order, incasts.steps, incasts.steps.senders,
  incasts.steps.queue_pairs, incasts.steps.gbps, incasts.steps.marks, incasts.steps.cnps_sent, incasts.steps.cnps_handled,
  incasts.steps.pauses, incasts.steps.drops, sweeps, sweeps.sender, sweeps.receiver, sweeps.size,
  sweeps.steps, sweeps.steps.queue_pairs, sweeps.steps.gbps, sweeps.falls_at, sweeps.limit, fit_hosts,
  verdict, verdict=network, verdict=not the network, verdict=undecided, exclude, files, files.name,
  files.holds]
settings: [mtu, trust, dscp.N, pfc.priorities, pause, queue.P, cable.metres, headroom.bytes, buffer.P.bytes,
  pfc.storm_guard_ms, ecn.P.enabled, ecn.P.min_bytes, ecn.P.max_bytes, ecn.P.min_percent, ecn.P.max_percent,
  ecn.P.probability, watchdog.enabled, watchdog.detect_ms, watchdog.recover_ms, ecmp.hash, adaptive_routing,
  roce.version, roce.tos, roce.forced_tos, roce.dscp, roce.priority, roce.*, cnp.dscp, cnp.priority,
  cc.algorithm, cc.*, arp.ignore, arp.announce, arp.rp_filter, firmware.ROCE_CC_PRIO_MASK, firmware.*,
  memlock, persisted]
