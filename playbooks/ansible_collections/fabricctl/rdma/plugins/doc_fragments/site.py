class ModuleDocFragment:
    """Each module repeats its RETURN, which ansible-core 2.19 does not take from a fragment."""

    DOCUMENTATION = r"""
options:
  inventory:
    description:
      - An Ansible inventory (a file or a folder), or one of fabricctl's own.
      - On the controller it defaults to the play's inventory.
    type: path
  hosts:
    description: Hosts such as C(gpu[01-04]), in place of an inventory. The rest is discovered.
    type: str
  limit:
    description: Only these devices, groups, ranges or globs. A leading C(!) leaves one out.
    type: raw
  transport:
    description: How fabricctl reaches the devices. With V(ansible) it sends no test traffic.
    type: str
    choices: [paramiko, openssh, srun, kubectl, ansible, local]
    default: paramiko
  namespace:
    description: The namespace of the pods, for O(transport=kubectl).
    type: str
  selector:
    description: The labels of the pods, for O(transport=kubectl).
    type: str
  scope:
    description: As a V(tenant), leave out switches and reads that need root.
    type: str
    choices: [owner, tenant]
  simulate:
    description: Use a model of the fabric, and contact no device.
    type: bool
    default: false
  forks:
    description: Devices worked on at once.
    type: int
    default: 32
  timeout:
    description: How long a device may be silent, in seconds.
    type: float
    default: 30
  accept_new_host_keys:
    description: Trust and record a device's first host key.
    type: bool
    default: false
  password:
    description: The SSH password of the devices to which the inventory gives none.
    type: str
  sudo_password:
    description: The sudo password of the devices to which the inventory gives none.
    type: str
  state_dir:
    description: Where journals and simulated devices are kept.
    type: path
  chdir:
    description:
      - The folder that relative paths start from, and in which C(ansible.cfg) is looked for.
      - On the controller it defaults to the one in which Ansible was started.
    type: path
  allow_incomplete:
    description: Do not fail when a part of the fabric could not be checked.
    type: bool
    default: false
requirements:
  - fabricctl, in the Python that runs the module
notes:
  - One task covers the whole fabric. Run it on C(localhost), or delegate it there and run it once.
"""

    SENDS_TRAFFIC = r"""
attributes:
  check_mode:
    description: It sends test traffic, so check mode skips it.
    support: none
"""

    DIFF = r"""
attributes:
  diff_mode:
    description: Shows each device's old and new values.
    support: full
"""

    NO_DIFF = r"""
attributes:
  diff_mode:
    description: There is nothing to show.
    support: none
"""
