"""The scenarios of hangs.py, which the tests of the findings and of the page share."""

from concurrent.futures import ThreadPoolExecutor

from support import jobs, scenario_jobs

SCRIPT = jobs.JOBS / "distributed_faults" / "hangs.py"
_ON_NCCL = ("skips", "sizes", "order", "pipeline", "ring", "types", "gathers", "slow", "splits")
_ON_GLOO = ("validates", "runs_out", "logs", "routes")
_FAULTY = (*_ON_NCCL, "swaps", *_ON_GLOO, "order:gloo", "pipeline:gloo", "swaps:gloo", "deviates", "unreceived")
FIXED = tuple(f"{name}:fixed" for name in (*_ON_NCCL, *_ON_GLOO))
_JOBS = 3  # at once, since a faulty scenario spends most of its time waiting for a timeout


def recorded(record):
    """A function from a scenario's name to its Scenario."""
    shares = [(*_FAULTY, *FIXED)[start::_JOBS] for start in range(_JOBS)]
    with ThreadPoolExecutor(_JOBS) as pool:
        finished = pool.map(lambda names: scenario_jobs.as_attempts(record, SCRIPT.name, *names, gpus=3), shares)
        return {name: job(name) for names, job in zip(shares, finished, strict=True) for name in names}.__getitem__
