"""Names of people and machines leave a bundle, wherever in its text they stand."""

import re
import socket
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from formats import planted
from formats.files import ask
from memtrace_analysis.exports.bundle.pseudonyms import Names
from memtrace_analysis.exports.bundle.redaction import Redaction
from memtrace_analysis.readers.processes import Process
from support import jobs
from support.command import memtrace
from support.synthetic import Run

# The letters are ones that no pseudonym and no surrounding word has.
LETTERS = st.text("bfjqvwxyz", min_size=2, max_size=9)
WORDS = st.builds("{}{}".format, LETTERS, st.sampled_from(["", "7", "07", "-12", "_q", ".jv", "-x-3"]))
FORMS = st.sampled_from([str, str.upper, lambda text: re.sub(r"\W", "_", text), lambda text: text.replace(".", "-")])
BEFORE = st.sampled_from(["", "lab_", "on ", "cache", "net.", "a/", "lab::", "gpu0", "["])
AFTER = st.sampled_from(["", "_loss", "gpu0", ".weight", "::scale", "/data", ":29500", "Loss", "]"])
ORDINARY = [
    "aten::add", "aten::_foreach_add_.List", "c10d::allreduce_", "mylib::face::add", "__add__", "channel_shuffle",
    "layers.3.0.1.2.weight", "resnet_3_4_6_3", "benchmark", "rmsnorm", "train/step", "root_module", "AddmmBackward0",
    "run_2024_12_26_18_55", "encoder.layers.11.self_attn", "tanh", "12:30:45", "node_features",
]  # fmt: skip


@given(user=WORDS, host=WORDS, form=FORMS, before=BEFORE, after=AFTER)
def test_a_user_and_a_host_go_however_they_are_joined(user, host, form, before, after):
    names = Names([f"{host}.example.org"], [], [], [f"/lustre/lab7/home/{user}/job"])
    for secret in (user, host, f"{host}.example.org", f"/lustre/lab7/home/{user}"):
        if not (secret.upper() == form(secret) and len(secret) < 5 and after == "Loss"):  # no telling where it ends
            left = names.scrubbed(before + form(secret) + after).lower()
            assert not re.search(r"[jqvxyz]|lab7", left), left


@given(address=st.ip_addresses(), before=BEFORE, after=AFTER)
def test_any_address_goes(address, before, after):
    # These few are as likely to be the numbers of modules, or name no machine.
    if (address.version == 4 and max(address.packed) < 32) or (address.version == 6 and str(address).startswith("::")):
        return
    assert str(address) not in Names([], [], [], []).scrubbed(f"{before}{address}{after}")


@given(
    address=st.sampled_from(["10.0.0.0/8", "192.168.0.0/16", "2001:db8::/32", "fe80::/64", "fd00::/8"]).flatmap(
        lambda network: st.ip_addresses(network=network)
    ),
    mark=st.sampled_from("_-"),
    before=BEFORE,
    after=AFTER,
)
def test_an_address_goes_when_it_was_made_into_an_identifier(address, mark, before, after):
    mangled = re.sub(r"\W", mark, str(address))
    assert mangled not in Names([], [], [], []).scrubbed(before + mangled + after)


@pytest.mark.parametrize("name", ["ann", "mark", "rms", "an", "mm", "root", "node", "train"])
def test_a_short_or_common_name_spares_ordinary_ones(name):
    names = Names([name], [], [], [f"/home/{name}/job"])
    assert [names.scrubbed(text) for text in ORDINARY] == ORDINARY


def test_torchs_own_ops_keep_their_names(tmp_path):
    redaction = Redaction([Process(tmp_path, {}, {"host": "mm"})])
    assert [redaction._text_rules["op"](op) for op in ("aten::mm", "lab::mm")] == ["aten::mm", "lab::host-0"]


def test_every_kind_of_free_text_is_treated_alike(tmp_path):
    secret = "xquixotezanzibar7_192_0_2_77"
    process = (run := Run(tmp_path / "run", host="zanzibar7")).process(
        cwd="/home/quixote",
        script=f"{secret}.py",
        rpc_name=secret,
        models=[{"class": secret, "options": {secret: secret}}],
        allocator={"backend": secret},
        missing={secret: secret},
        exit={"state": "exception", "type": secret, "message": secret},
    )
    texts = dict.fromkeys(("op", "module", "module_class", "backward_node", "collective", "region"), secret)
    process.label(process.alloc(1 << 20, process.site(f"{secret}.py", 1, secret, **texts)), "parameter", secret)
    process.row("groups", group_name=secret, description=secret, backend=secret)
    process.row("rpc_calls", function=secret)
    printed = memtrace("bundle", run.write(), "-o", tmp_path / "b.zip")
    assert printed.returncode == 0, printed.stderr
    assert not re.findall("quixote|zanzibar|192_0_2", planted.decoded(tmp_path / "b.zip") + printed.stdout)


def test_a_job_that_names_its_ops_and_regions_after_its_machine(record, tmp_path):
    person = {"LOGNAME": "quixote", "HOME": "/srv/people/quixote"}
    cache = {"XDG_CACHE_HOME": jobs.environment().get("XDG_CACHE_HOME") or str(Path.home() / ".cache")}
    job = record(jobs.JOBS / "private_names.py", env=person | cache)
    assert jobs.memtrace("bundle", job.trace, "-o", tmp_path / "b.zip", env=person | cache).returncode == 0
    before, after = (
        str(ask(path, "SELECT DISTINCT op, region FROM sites")) for path in (job.trace, tmp_path / "b.zip")
    )
    host = socket.gethostname()
    secrets = ["quixote", "people", "192.0.2.7"]
    if Names([host], [], [], []).without_known(host) != host:  # one such as localhost names nobody
        secrets += [f"{host}gpu0", "on_" + re.sub(r"\W", "_", host)]
    assert [secret for secret in secrets if secret in before] == secrets
    assert [secret for secret in secrets if secret in after] == []
    assert "lab_user::scale_on_" in after
    bundled = planted.decoded(tmp_path / "b.zip")
    assert "marie" in str(ask(job.trace, "FROM keepers")) and "marie" not in bundled
    assert all(name in bundled for name in ("by_patient[*]", "records.spelled_out", "default_pg", "read/name-"))
