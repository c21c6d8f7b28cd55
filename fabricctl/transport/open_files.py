"""How many logins can be open at once, under this process's limit on open files."""

import resource
from contextlib import suppress

# One through `ssh` holds two sockets for its connection, and two for its command.
PER_LOGIN = 4
SPARE = 256
# Logins for each fork, where all but one are only waiting for their next use.
LOGINS_PER_FORK = 4


def files_for(logins: int) -> int:
    return logins * PER_LOGIN + SPARE


def logins_for(forks: int) -> int:
    """How many may be open, with those that are idle. Never fewer than the forks need."""
    return max(forks, room_for(LOGINS_PER_FORK * forks))


def room_for(logins: int) -> int:
    """How many of them fit, once the soft limit has been raised as far as needed and allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return logins
    wanted = files_for(logins) if hard == resource.RLIM_INFINITY else min(files_for(logins), hard)
    if soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return max(0, min(logins, (soft - SPARE) // PER_LOGIN))
