"""The command's user, mount and network namespaces."""

import fcntl
import os
import socket
import struct
from pathlib import Path

from memtrace_simulator.isolation import kernel

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def unshare(own_network: bool) -> None:
    kernel.call("unshare", kernel.CLONE_NEWUSER | kernel.CLONE_NEWNS | (kernel.CLONE_NEWNET if own_network else 0))


def map_users(pid: int) -> None:
    """From outside the namespace. Root keeps every user, so that it still reads their files; others keep themselves."""
    for name, own in [("uid_map", os.geteuid()), ("gid_map", os.getegid())]:
        ranges = map(str.split, Path("/proc/self", name).read_text().splitlines())
        target = Path(f"/proc/{pid}", name)
        try:
            target.write_text("".join(f"{first} {first} {count}\n" for first, _, count in ranges))
        except PermissionError:
            target.with_name("setgroups").write_text("deny")
            target.write_text(f"{own} {own} 1")


def make_mounts_private() -> None:
    kernel.mount("", "/", flags=kernel.MS_REC | kernel.MS_PRIVATE)


def start_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def resolve_own_name_to_loopback(scratch: Path) -> list[Path]:
    """Launchers connect to the machine's name, whose usual address this namespace lacks. Returns the replaced files."""
    name, hosts = socket.gethostname(), Path("/etc/hosts").resolve()
    if not os.access(hosts, os.R_OK):
        return []
    names = {name, name.partition(".")[0]}
    others = [line for line in hosts.read_text(errors="replace").splitlines() if names.isdisjoint(line.split())]
    (scratch / "hosts").write_text("\n".join([f"127.0.0.1 {' '.join(sorted(names))} localhost", *others, ""]))
    kernel.bind(scratch / "hosts", hosts)
    return [hosts]


def gpu_devices() -> list[Path]:
    return [*Path("/dev").glob("nvidia*"), *Path("/dev").glob("dxg")]


def hide_gpus() -> None:
    for device in gpu_devices():
        if device.is_dir():
            kernel.mount("tmpfs", device, "tmpfs")
        else:
            kernel.bind(Path(os.devnull), device)
