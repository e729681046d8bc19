"""Several hosts on one machine: namespaces, joined by a slow network that leads nowhere else."""

import fcntl
import os
import select
import socket
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import ExitStack, contextmanager, suppress

from tests.service_kit import background
from tests.support import wait_for

DELAY_SECONDS = 0.010  # each way
_INSIDE = "TOKENKILN_TEST_IN_NAMESPACES"
# When the first process of a PID namespace ends, the kernel ends every other, and their mounts.
_UNSHARE = ["unshare", "--map-root-user", "--net", "--mount-proc", "--pid", "--kill-child"]
_TRIAL = "ip tuntap add mode tun && nft add table inet t && nsenter --version"
_TUNSETIFF, _PLAIN_TUN, _MTU = 0x400454CA, 0x1001, 65000


def run_in_namespaces(*command):
    """Its exit status. It has no network but a loopback of its own."""
    trial = subprocess.run(["env", *_UNSHARE, "sh", "-c", _TRIAL], capture_output=True, text=True)
    if trial.returncode:
        print(
            f"Skipped: can't make network namespaces here ({trial.stderr.strip()}).\n"
            "It takes Linux, user namespaces, /dev/net/tun, util-linux, iproute2 and nftables."
        )
        return 0
    variables = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    first = ["sh", "-c", 'ip link set lo up && "$@"; exit', "sh"]  # a shell reaps orphans
    return subprocess.run([*_UNSHARE, *first, *command], env=variables | {_INSIDE: "1"}).returncode


def is_in_namespaces():
    return _INSIDE in os.environ


class Network:
    """Carries packets between the hosts' TUN devices, late. Many kernels lack netem for that."""

    def __init__(self, folder, hidden):
        """No host sees the `hidden` folders, or another's home."""
        assert is_in_namespaces()
        self.folder, self.hidden = folder, hidden
        self.stack, self._devices = ExitStack(), {}
        for name in ("homes", "home", "logs"):
            (folder / name).mkdir()
        self._connect(os.getpid())
        threading.Thread(target=self._carry, daemon=True).start()

    def host(self, name):
        (own := self.folder / "homes" / name).mkdir()
        home, log = self.folder / "home" / name, self.folder / "logs" / f"{name}.log"
        home.mkdir()
        script = 'mount --bind "$1" "$2" && shift 2 && for f; do mount -t tmpfs none "$f"; done'
        command = ["unshare", "--net", "--mount", "sh", "-ec", f"{script}; echo up; sleep inf"]
        paths = [own, home, own.parent, *self.hidden]
        holder = self.stack.enter_context(background(log, *command, "sh", *paths))
        wait_for(log.read_text)
        assert log.read_text() == "up\n"
        return Host(holder.pid, self._connect(holder.pid), home, log, self.stack)

    def _connect(self, pid):
        number = len(self._devices) + 1
        name, address = f"kiln{number}", f"10.77.0.{number}"
        device = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _PLAIN_TUN))
        subprocess.run(["ip", "link", "set", name, "netns", str(pid)], check=True)
        script = f"addr add {address}/24 dev {name}\nlink set {name} mtu {_MTU} up\nlink set lo up"
        command = ["nsenter", f"--target={pid}", "--net", "ip", "-batch", "-"]
        subprocess.run(command, input=script.encode(), check=True)
        self._devices = self._devices | {socket.inet_aton(address): device}
        return address

    def _carry(self):
        under_way = deque()
        while True:
            wait = max(0, under_way[0][0] - time.monotonic()) if under_way else 0.1
            for device in select.select(self._devices.values(), [], [], wait)[0]:
                try:
                    under_way.append((time.monotonic() + DELAY_SECONDS, os.read(device, _MTU)))
                except OSError:  # its host is gone
                    return
            while under_way and under_way[0][0] <= time.monotonic():
                packet = under_way.popleft()[1]
                with suppress(KeyError, OSError):
                    os.write(self._devices[packet[16:20]], packet)


class Host:
    def __init__(self, pid, address, home, log, stack):
        self.address, self.home, self.log, self._stack = address, home, log, stack
        self._enter = ["nsenter", f"--target={pid}", "--net", "--mount", "env", f"--chdir={home}"]
        self._enter += [f"HOME={home}", f"TMPDIR={home}", f"TOKENKILN_HOME={home}/tokenkiln"]

    def start(self, *command):
        self.process = self._stack.enter_context(background(self.log, *self._enter, *command))

    def run(self, *command, **options):
        return subprocess.run([*self._enter, *map(str, command)], **options)

    def python(self, code):
        return self.run(sys.executable, "-c", code, check=True, capture_output=True).stdout

    @contextmanager
    def cut_off(self):
        """Packets vanish, as when a cable is pulled: nobody is told."""
        chains = "".join(
            f'chain {hook} {{ type filter hook {hook} priority 0; {side} != "lo" drop; }}\n'
            for hook, side in (("input", "iifname"), ("output", "oifname"))
        )
        self.run("nft", "-f", "-", input=f"table inet cut {{\n{chains}}}\n".encode(), check=True)
        try:
            yield
        finally:
            self.run("nft", "delete", "table", "inet", "cut", check=True)
