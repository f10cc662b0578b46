"""What the views infer from torch's own files and functions, on a real job."""

from support import jobs, scenario_jobs

WEIGHT_BYTES = 2048 * 2048 * 4


def test_fsdps_buffers_are_told_from_activations(record, opened):
    sql = opened(scenario_jobs.forking(record)(jobs.JOBS / "fsdp_example.py", gpus=2, ranks=2, simulator=[]).trace)
    large = "FROM allocations WHERE rank = 0 AND phase = 'forward' AND bytes = $size"
    # In each of 3 steps, each of 4 layers is gathered into a buffer and copied into its unsharded parameter.
    by_category = sql(f"SELECT category, count(*) {large} GROUP BY ALL ORDER BY ALL", size=WEIGHT_BYTES)
    assert by_category == [("communication", 12), ("parameter", 12)]
    assert sql("SELECT DISTINCT origin FROM sites WHERE phase = 'optimizer' AND call LIKE '%step'") == [("optimizer",)]
    assert sql("SELECT rank, device, stray FROM contexts") == [(0, "cuda:0", False), (1, "cuda:1", False)]
    held = "SELECT process_id, device, sum(bytes) FROM holders WHERE moment = 'peak' GROUP BY ALL ORDER BY ALL"
    assert sql(held) == sql("SELECT process_id, device, peak_allocated_bytes FROM peaks ORDER BY ALL")
