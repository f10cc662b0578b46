"""Redirected slots, against what the loader does with the same libraries when nothing is redirected."""

import os
import subprocess

import pytest

from support import jobs

HERE = jobs.JOBS / "recorder" / "slots"
PROBE = jobs.ROOT / "recorder" / "torch_memtrace" / "probe" / "src"
BINDINGS = {"lazy": ["-Wl,-z,lazy"], "now": ["-Wl,-z,now,-z,relro"], "no-plt": ["-fno-plt", "-Wl,-z,relro"]}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Four runtimes, each with a version of its own, their callers, and a runtime that has no version."""
    directory = tmp_path_factory.mktemp("slots")

    def library(name, source, *options):
        subprocess.run(["g++", "-shared", "-fPIC", HERE / source, *options, "-o", name], cwd=directory, check=True)

    for which in range(1, 5):
        (directory / "versions").write_text(f"RUNTIME_{which} {{ global: digits; }};")
        library(f"libruntime{which}.so", "runtime.cpp", f"-DWHICH={which}", "-Wl,--version-script=versions")
        for binding in BINDINGS if which <= 2 else ["lazy"]:
            library(f"{binding}{which}.so", "caller.cpp", *BINDINGS[binding], "-L.", f"-lruntime{which}")
    # Like any real tool, it needs a version of libc's and so has a table of versions, which dlvsym then heeds.
    library("tool.so", "runtime.cpp", "-DWHICH=9", "-Wl,--no-as-needed,--undefined=puts", "-lc")
    program = ["g++", "-std=c++17", f"-I{PROBE}", HERE / "main.cpp", PROBE / "slots.cpp", "-ldl", "-o", "main"]
    subprocess.run(program, cwd=directory, check=True)
    return directory


def calls(built, how, *libraries, **variables):
    environment = os.environ | {"LD_LIBRARY_PATH": str(built)} | variables
    printed = subprocess.check_output([built / "main", how, *libraries], env=environment, text=True)
    coverage, *results, hooked = printed.split()
    return coverage, list(map(int, results)), int(hooked)


@pytest.mark.parametrize("how", ["hooked", "used-then-hooked"])
@pytest.mark.parametrize("binding", BINDINGS)
@pytest.mark.parametrize("preloaded, runtimes", [("", [1, 2]), ("libruntime2.so", [1, 2]), ("tool.so", [9, 9])])
def test_each_library_keeps_its_own_target_and_all_seven_arguments(built, how, binding, preloaded, runtimes):
    libraries = [f"{binding}1.so", f"{binding}2.so"]
    _, unhooked, _ = calls(built, "plain", *libraries, LD_PRELOAD=preloaded)
    assert unhooked == [int(f"{which}1234567") for which in runtimes] * 2
    assert calls(built, how, *libraries, LD_PRELOAD=preloaded) == ("complete", unhooked, 4)


def test_more_targets_than_a_hook_has_space_for_are_left_alone_and_reported(built):
    libraries = [f"lazy{which}.so" for which in range(1, 5)]
    assert calls(built, "hooked", *libraries) == ("partial", calls(built, "plain", *libraries)[1], 6)
