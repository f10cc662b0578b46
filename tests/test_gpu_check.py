"""The check of a real GPU, on a simulated one that departs from the simulator's defaults in two figures."""

from support import jobs

CHECK = jobs.ROOT / "tests" / "gpucheck"


def test_it_finds_what_differs_confirms_the_rest_and_says_where_it_ran(tmp_path):
    jobs.run(tmp_path, CHECK, "--output", tmp_path, gpus=2, simulator=["--context-mib", 420, "--reserve-mib", 400])
    report = (tmp_path / "report.md").read_text()
    rows = [line.strip("| ").split(" | ") for line in report.splitlines() if line.startswith("| ")][1:]
    assert [(claim, figures) for status, claim, figures in rows if status == "differs"] == [
        ("As simulated: a context's size", "simulator 300 MiB, measured 420 MiB"),
        ("As simulated: the driver's reserve", "simulator 0 MiB, measured 400 MiB"),
    ]
    not_run = [claim.split()[0] for status, claim, _ in rows if status == "not run"]
    assert not_run == ["A", "Recording", "`torch.compile`"]
    assert sum(status == "confirmed" and claim.startswith("A dry run") for status, claim, _ in rows) == 2
    assert len(rows) > 50 and "Run on **the simulator**" in report and "/" not in report and len(report) < 8000
