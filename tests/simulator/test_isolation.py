"""A dry run's command changes no file and reaches no service. Each test makes its own files and servers."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from memtrace_simulator import build
from memtrace_simulator.isolation import IsolatedCommand, Policy, describe
from memtrace_simulator.machine import Machine, state_directory
from support import hub, isolation, jobs
from support.isolation import NO_NAMESPACES, contents, run

USER = 54321
with_and_without_namespaces = pytest.mark.parametrize("prefix", [(), NO_NAMESPACES], ids=["namespaces", "fallback"])


def shell(script, *arguments):
    return ["sh", "-euc", script, "sh", *arguments]


def python(script, *arguments):
    return [sys.executable, "-S", "-c", script, *arguments]


def make(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def others_directory():
    """As /scratch on a cluster: root's, with the user's own directory in a project's, and a file of that group."""
    if os.geteuid() != 0:
        pytest.skip("only root can become another user, and the other tests have run without it")
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        make(top, {"project/me/checkpoint": "old", "project/me/runs/log": "old", "project/other/data": "old"})
        for path in [top / "project/me", *(top / "project/me").rglob("*")]:
            os.chown(path, USER, USER if path.name == "checkpoint" else USER + 1)
        yield top


def test_writes_can_be_read_back_and_are_thrown_away(tmp_path):
    work = tmp_path / "a b,c:d"
    make(tmp_path, {"a b,c:d/checkpoint": "old", "a b,c:d/old/file": "old", "elsewhere/data": "old"})
    (work / "link").symlink_to(tmp_path / "elsewhere")
    before = contents(tmp_path)
    script = """
        echo new > checkpoint; echo new > link/data; mv old moved; rm -r moved; mkdir old __pycache__
        touch __pycache__/x.pyc "$(mktemp)"; mkdir -m 0 locked; cat checkpoint ../elsewhere/data; ls old
    """
    result = run(work, *shell(script))
    assert result.output == "new\nnew\n"
    assert contents(tmp_path) == before
    (note,) = result.notes
    assert f"thrown away: checkpoint, old, {tmp_path}/elsewhere/data, locked" in note


def test_shared_memory_is_protected_and_writable_directories_are_real(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        shared = Path(name)
        make(shared, {"data": "old", "state/file": "old"})
        script = 'cat "$1/data"; echo new | tee "$1/data" "$1/state/file" > kept; cat "$1/data"'
        result = run(tmp_path, *shell(script, shared), writable=[tmp_path, shared / "state"])
        assert (result.output, result.notes) == ("oldnew\n", [])
        assert [path.read_text() for path in (shared / "data", shared / "state/file")] == ["old", "new\n"]
        assert (tmp_path / "kept").exists()


def test_nested_mounts_and_mounted_files_are_protected(tmp_path):
    make(tmp_path, {"work/beside": "old", "work/a mount/.keep": "", "work/one": "", "disk/data": "old", "file": "old"})
    with open(tmp_path / "work/large", "wb") as large:
        large.truncate(300 << 20)
    mounts = 'mount --bind ../disk "a mount"; mount --bind ../file one; exec "$@"'
    script = """
        cat beside one "a mount/data"; echo new | tee beside one "a mount/data" added; rm beside
        (echo new > large) 2> /dev/null || echo refused
    """
    result = run(tmp_path / "work", *shell(script), prefix=["unshare", "-Urm", *shell(mounts)])
    assert result.output == "oldoldoldnew\nrefused\n"
    assert [(tmp_path / name).read_text() for name in ("work/beside", "disk/data", "file")] == ["old"] * 3
    assert (tmp_path / "work/large").stat().st_size == 300 << 20
    assert not (tmp_path / "work/added").exists()
    assert "4 files" in result.notes[0]


def test_a_user_can_write_below_directories_of_other_owners(others_directory):
    before = contents(others_directory)
    script = """
        echo new | tee checkpoint runs/log runs/added > /dev/null; rm "$(mktemp)" "$(mktemp -p /var/tmp)"
        (echo new > ../other/data) 2> /dev/null || id -u
    """
    result = run(others_directory / "project/me", *shell(script), user=USER, env={"HOME": others_directory})
    assert "overlay" in result.protection
    assert result.output == f"{USER}\n"
    assert contents(others_directory) == before


@pytest.mark.parametrize(("owner", "is_trusted"), [(0, True), (USER + 2, False)])
def test_the_probes_cache_is_trusted_inside_as_it_is_outside(others_directory, owner, is_trusted):
    cache = others_directory / "cache"
    make(cache, {"entry/library": ""})
    for path in [cache, *cache.rglob("*")]:
        os.chown(path, owner, owner)
    script = """if True:
        from torch_memtrace.probe import cache_directory as c, permissions
        entry = c.preferred_root() / "entry"
        print(not c.why_untrusted(entry) and permissions.is_private(entry / "library"))
    """
    env = {"TORCH_MEMTRACE_CACHE": cache}
    assert run(others_directory, sys.executable, "-c", script, user=USER, env=env).output == f"{is_trusted}\n"


def test_renames_work_as_on_the_real_file_system(tmp_path):
    make(tmp_path, {"run/step/file": "old", "full/file": ""})
    before = contents(tmp_path)
    script = """if True:
        import errno, os, tempfile
        os.rename("run", "previous")
        os.replace(tempfile.mkstemp(dir="/dev/shm")[1], "result")
        print(sorted(os.listdir()), open("previous/step/file").read())
        try:
            os.rename("full", "previous")
        except OSError as error:
            print(errno.errorcode[error.errno])
    """
    result = run(tmp_path, "env", f"LD_PRELOAD={build.library()}", *python(script))
    assert result.output == "['full', 'previous', 'result'] old\nENOTEMPTY\n"
    assert contents(tmp_path) == before


@pytest.mark.parametrize("allow_writes", [False, True])
def test_gpu_devices_are_hidden(tmp_path, allow_writes):
    devices = """
        touch null; mount --bind /dev/null null; mount -t tmpfs tmpfs /dev; touch /dev/null; mount --bind null /dev/null
        mkdir /dev/nvidia-caps; echo gpu | tee /dev/nvidia0 /dev/dxg > /dev/nvidia-caps/cap; exec "$@"
    """
    command = shell("cat /dev/nvidia0 /dev/dxg; ls /dev/nvidia-caps")
    assert run(tmp_path, *command, prefix=["unshare", "-Urm", *shell(devices)], allow_writes=allow_writes).output == ""


def test_without_namespaces_writes_are_denied(tmp_path):
    make(tmp_path, {"work/checkpoint": "old", "trace/.keep": ""})
    before = contents(tmp_path / "work")
    script = """
        for change in 'echo new > checkpoint' 'rm checkpoint' 'mkdir out' 'truncate -s 0 checkpoint'; do
            sh -c "$change" 2> /dev/null || echo denied
        done
        echo new > "$(mktemp)"; echo new > ../trace/file
    """
    result = run(tmp_path / "work", *shell(script), prefix=NO_NAMESPACES, writable=[tmp_path / "trace"])
    assert result.output == "denied\n" * 4
    assert contents(tmp_path / "work") == before
    assert (tmp_path / "trace/file").exists()
    assert "Landlock" in result.protection
    assert "writes to your files were denied" in result.notes[0]


def test_with_no_way_to_protect_files_the_command_does_not_run(tmp_path):
    without_landlock = """if True:
        import ctypes, errno, os, sys
        seccomp = ctypes.CDLL("libseccomp.so.2")
        seccomp.seccomp_init.restype = ctypes.c_void_p
        rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
        for name in (b"unshare", b"landlock_create_ruleset"):
            seccomp.seccomp_rule_add(rules, 0x50000 | errno.ENOSYS, seccomp.seccomp_syscall_resolve_name(name), 0)
        assert seccomp.seccomp_load(rules) == 0
        os.execv(sys.argv[1], sys.argv[1:])
    """
    command = python(without_landlock, *isolation.driver("touch", "ran"))
    error = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr.splitlines()[-1]
    assert all(part in error for part in ("IsolationUnavailable", "namespaces", "Landlock", "--allow-writes"))
    assert not (tmp_path / "ran").exists()


CONNECTING = """if True:
    import socket, sys
    def reaches(family, address):
        with socket.socket(family) as client:
            return client.connect_ex(address) == 0
    print(reaches(socket.AF_INET, ("127.0.0.1", int(sys.argv[1]))), reaches(socket.AF_UNIX, "service"))
    own, own_unix = socket.create_server(("", 0)), socket.create_server("own/socket", family=socket.AF_UNIX)
    print(reaches(socket.AF_INET, (socket.gethostname(), own.getsockname()[1])), reaches(socket.AF_UNIX, "own/socket"))
"""


@pytest.mark.parametrize(
    ("prefix", "policy"),
    [((), {}), (NO_NAMESPACES, {}), ((), {"allow_writes": True}), ((), {"allow_network": True})],
    ids=["namespaces", "fallback", "allow_writes", "allow_network"],
)
def test_only_the_commands_own_sockets_are_reached(tmp_path, prefix, policy):
    (tmp_path / "own").mkdir()
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_server(str(tmp_path / "service"), family=socket.AF_UNIX),
    ):
        port = server.getsockname()[1]
        result = run(tmp_path, *python(CONNECTING, port), prefix=prefix, writable=[tmp_path / "own"], **policy)
    is_open = policy.get("allow_network", False)
    assert result.output == f"{is_open} {is_open}\nTrue True\n"
    assert result.notes == [] if is_open else f"blocked: 127.0.0.1:{port}, {tmp_path}/service." in result.notes[-1]


@with_and_without_namespaces
def test_the_hub_can_only_be_read(tmp_path, prefix):
    script = """if True:
        import os, socket, sys, urllib.error, urllib.request
        def ask(url, method="GET", data=None, shown=None, **headers):
            request = urllib.request.Request(url, data, {"Authorization": "token", **headers}, method=method)
            try:
                response = urllib.request.urlopen(request)
                print(response.status, response.headers[shown] if shown else response.read().decode()[:40])
            except urllib.error.HTTPError as error:
                print(error.status)
        hub = os.environ["HF_ENDPOINT"]
        ask(f"{hub}/a/b/resolve/main/config.json")
        ask(f"{hub}/a/b/resolve/main/model.safetensors", "HEAD", shown="X-Linked-Size")
        ask(f"{hub}/a/b/resolve/main/model.safetensors", Range="bytes=1-3")
        ask(f"{hub}/api/models/a/b/paths-info/main", "POST", b"paths=config.json")
        ask(f"{hub}/a/b/resolve/main/model.safetensors")
        ask(f"{hub}/api/repos/create", "POST", b"{}")
        ask(f"http://127.0.0.2:{sys.argv[1]}/metrics", "POST", b"loss=0")
    """
    files = {"a/b/config.json": b"{}", "a/b/model.safetensors": b"weights"}
    with hub.hub_with(files) as server, socket.create_server(("127.0.0.2", 0)) as tracker:
        port = tracker.getsockname()[1]
        result = run(tmp_path, *python(script, port), prefix=prefix, env={"HF_ENDPOINT": server.url})
    listed = '200 [{"type": "file", "path": "config.json",'
    assert result.output.splitlines() == ["200 {}", "200 7", "206 eig", listed, "405", "405", "403"]
    assert {(request.method, request.authorization) for request in server.log} == {("GET", "token"), ("HEAD", "token")}
    assert {request.authorization for request in server.cdn.log} == {None}
    assert sum(request.sent_bytes for request in server.cdn.log) == 3
    assert f"POST /api/repos/create on the model hub, 127.0.0.2:{port}" in result.notes[-1]


def test_the_relay_uses_the_users_proxy(tmp_path):
    script = "import os, urllib.request as u; u.urlopen(os.environ['HF_ENDPOINT'] + '/api/models/a/b')"
    with hub.serving({}) as server, hub.serving({}) as proxy:
        env = {"HF_ENDPOINT": server.url, "http_proxy": proxy.url, "no_proxy": None, "NO_PROXY": None}
        run(tmp_path, *python(script), env=env)
    assert (len(proxy.log), server.log) == (1, [])


@pytest.mark.parametrize("ending", ["close", "kill"])
def test_daemons_and_the_overlay_do_not_outlast_the_run(tmp_path, ending):
    isolation.require_namespaces()
    (scratch := tmp_path / "tmp").mkdir()
    script = '(setsid sleep 100 & echo $!) >&2; [ "$1" = close ] || exec sleep 100'
    command, env = isolation.driver(*shell(script, ending)), os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, env=env, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as caller:
        daemon = int(caller.stderr.readline())
        if ending == "kill":
            caller.kill()
    wait_until(lambda: not psutil.pid_exists(daemon) and not any(scratch.iterdir()))


def test_status_errors_and_description(tmp_path):
    isolation.require_namespaces()
    with open(tmp_path / "output", "wb") as output:

        def start(*command):
            return IsolatedCommand(list(command), dict(os.environ), Policy(), output.fileno())

        with start(*shell("sleep 100 & echo $!; kill -TERM $$")) as command:
            assert command.wait(20) == -15
            assert psutil.pid_exists(int((tmp_path / "output").read_text()))
        with start("sleep", "100") as command:
            assert command.wait(0.01) is None
        assert command.notes == []
        with pytest.raises(FileNotFoundError, match="no-such-program"):
            start("no-such-program")
        with pytest.raises(PermissionError):
            start(str(tmp_path / "output"))
    assert describe(Policy(allow_writes=True, allow_network=True)) == "Writes are allowed, and the network is open."


@pytest.mark.soak
@with_and_without_namespaces
def test_torchrun_and_data_loaders_run_and_are_recorded(tmp_path, prefix):
    (tmp_path / "job.py").write_text(
        "import torch, torch.distributed as dist\n"
        "dist.init_process_group('gloo')\n"
        "for batch in torch.utils.data.DataLoader(torch.ones(4, 2), num_workers=1):\n"
        "    dist.all_reduce(batch)\n"
        "    batch.cuda()\n"
        "dist.destroy_process_group()\n"
    )
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2", "job.py"]
    (trace := tmp_path / "memtrace-runs").mkdir()
    with state_directory() as state:
        env = Machine(gpus=1).environment(build.library(), state, jobs.environment())
        result = run(tmp_path, *command, prefix=prefix, env=env, writable=[trace, state])
    assert list(trace.rglob("*.arrows"))
    assert "fallback" not in result.output
    assert not any("blocked" in note for note in result.notes)
