"""Two hosts on this machine: network namespaces that are joined by a cable and reach nothing else."""

import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

# The holder of a namespace says when it is in it, and then waits for its input to end.
HOLD = ["sh", "-c", "echo; exec cat"]


class Host:
    def __init__(self, stack, command, address):
        holder = stack.enter_context(subprocess.Popen(command + HOLD, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        if not holder.stdout.readline():
            pytest.skip("network namespaces cannot be made here")
        self.pid, self.address = holder.pid, address
        self.prefix = ["nsenter", "--target", str(self.pid), "--user", "--net", "--preserve-credentials"]

    def ip(self, words):
        return subprocess.check_output([*self.prefix, "ip", *words.split()], text=True)

    def start(self, command, **how):
        """UCX finds the network devices in /sys, which shows those of the namespace that mounted it."""
        own_sys = ["unshare", "--mount", "sh", "-c", 'mount -t sysfs sysfs /sys && exec "$@"', "sh"]
        return subprocess.Popen([*self.prefix, *own_sys, *map(str, command)], **how)


@contextmanager
def two_hosts():
    """Each has the device `cable`."""
    if not shutil.which("ip"):
        pytest.skip("iproute2 is not installed")
    with ExitStack() as stack:
        first = Host(stack, ["unshare", "--map-root-user", "--net"], "192.0.2.1")
        second = Host(stack, [*first.prefix, "unshare", "--net"], "192.0.2.2")
        first.ip(f"link add cable type veth peer name cable netns {second.pid}")
        for host in (first, second):
            host.ip(f"address add {host.address}/24 dev cable")
            host.ip("link set cable up")
            host.ip("link set lo up")
        while not all("state UP" in host.ip("link show cable") for host in (first, second)):
            time.sleep(0.02)
        yield first, second
