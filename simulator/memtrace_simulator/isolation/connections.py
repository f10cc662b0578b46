"""Lets the command connect only to sockets that its own processes have bound, and lists what else it tried."""

import contextlib
import ipaddress
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

from memtrace_simulator.isolation.seccomp import SocketCall

# Clusters look up users through these. They answer only questions.
_USER_DATABASES = ("/var/lib/sss/pipes/", "/run/nslcd/", "/run/systemd/userdb/")
# The C library tries these by itself, and does without them.
_OPTIONAL_SERVICES = ("/run/nscd/", "/run/systemd/", "/run/dbus/")
_DNS_PORT = 53
_TCP_LISTENING = "0A"
_LONGEST_ADDRESS = 128


class Guard:
    def __init__(self, relay: socket.socket, blocked: list[str], has_own_network: bool) -> None:
        self._own_inodes = {os.fstat(relay.fileno()).st_ino}
        self._blocked = blocked
        self._has_own_network = has_own_network

    def allows(self, call: SocketCall) -> bool:
        handle = f"/proc/{call.pid}/fd/{call.descriptor}"
        try:
            if call.name == "bind":
                self._own_inodes.add(os.stat(handle).st_ino)
                return True
            with open(f"/proc/{call.pid}/mem", "rb", buffering=0) as memory:
                address = os.pread(memory.fileno(), min(call.address_bytes, _LONGEST_ADDRESS), call.address_at)
            (family,) = struct.unpack_from("H", address)
            if family == socket.AF_UNIX:
                return self._allows_unix(call.pid, address[2:])
            if family in (socket.AF_INET, socket.AF_INET6):
                is_tcp = b"TCP" in os.getxattr(handle, "system.sockprotoname")
                return self._allows_internet(call, "tcp" if is_tcp else "udp", *_host_and_port(family, address))
        except (OSError, ValueError, OverflowError, struct.error):
            return self._has_own_network or call.name == "bind"
        return True

    def _allows_internet(self, call: SocketCall, protocol: str, host: str, port: int) -> bool:
        is_local = _is_local(host)
        if port == _DNS_PORT or (is_local and self._own_inodes & _inodes_on_port(call.pid, protocol, port)):
            return True
        if protocol == "udp" and call.name == "connect":  # it sends nothing; `getaddrinfo` sorts addresses this way
            return self._has_own_network
        # A rank may try its peer's port before the peer listens.
        if not is_local or _inodes_on_port(os.getpid(), protocol, port) - self._own_inodes:
            self._blocked.append(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        return False

    def _allows_unix(self, pid: int, raw: bytes) -> bool:
        is_abstract = raw.startswith(b"\0")
        name = os.fsdecode(raw.replace(b"\0", b"@") if is_abstract else raw.partition(b"\0")[0])
        # The two ends may spell the directory differently.
        own = {os.path.basename(bound) for inode, bound in _unix_sockets(pid) if inode in self._own_inodes}
        if os.path.basename(name) in own:
            return True
        if not is_abstract:
            name = os.path.realpath(os.path.join(os.readlink(f"/proc/{pid}/cwd"), name))
            if name.startswith(_USER_DATABASES) or not os.path.exists(name):
                return True
        if not name.startswith(_OPTIONAL_SERVICES):
            self._blocked.append(name)
        return False


def reachable_unix_sockets(allow_network: bool) -> set[Path]:
    """An overlay shows a socket's file, but cannot connect to it. These are the ones that must work."""
    paths = {os.path.realpath(name) for _, name in _unix_sockets(os.getpid()) if name.startswith("/")}
    return {Path(p) for p in paths if (allow_network or p.startswith(_USER_DATABASES)) and _is_socket(p)}


def _is_socket(path: str) -> bool:
    return os.access(path, os.W_OK) and Path(path).is_socket()


def _host_and_port(family: int, address: bytes) -> tuple[str, int]:
    port = int.from_bytes(address[2:4], "big")
    if family == socket.AF_INET:
        return str(ipaddress.IPv4Address(address[4:8])), port
    host = ipaddress.IPv6Address(address[8:24])
    return str(host.ipv4_mapped or host), port


def _is_local(host: str) -> bool:
    if ipaddress.ip_address(host).is_loopback:
        return True
    with contextlib.suppress(OSError), socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
        trial.bind((host, 0))
        return True
    return False


def _rows(pid: int, table: str, splits: int = -1) -> Iterator[list[str]]:
    with contextlib.suppress(FileNotFoundError):
        for line in os.fsdecode(Path(f"/proc/{pid}/net/{table}").read_bytes()).splitlines()[1:]:
            yield line.split(maxsplit=splits)


def _inodes_on_port(pid: int, protocol: str, port: int) -> set[int]:
    rows = (row for table in (protocol, f"{protocol}6") for row in _rows(pid, table))
    return {int(r[9]) for r in rows if r[1].endswith(f":{port:04X}") and (protocol == "udp" or r[3] == _TCP_LISTENING)}


def _unix_sockets(pid: int) -> list[tuple[int, str]]:
    return [(int(row[6]), row[7]) for row in _rows(pid, "unix", splits=7) if len(row) == 8]
