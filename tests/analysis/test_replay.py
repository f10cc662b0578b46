"""The views agree with a plain replay of random runs."""

from collections import Counter, defaultdict

from hypothesis import example, given, settings
from hypothesis import strategies as st

import memtrace_analysis
from memtrace_analysis.web.parts import timeline
from memtrace_analysis.web.parts.places import find_places
from support.replay import levels, of, random_run

SEEDS = st.integers(0, 2**32)
PROCESSES = st.integers(1, 3)
EVENTS = st.sampled_from([5, 60, 400, 9000])  # only the largest has more events than intervals


def holders_by_moment(database):
    found = defaultdict(set)
    for row in database.rows("SELECT * FROM holders"):
        found[row["moment_id"]].add((row["allocation_id"], row["bytes"], row["category"], row["freed_ns"]))
    return found


def described(blocks):
    return {(b.allocation_id, b.bytes, b.category, b.freed and b.freed[0]) for b in blocks}


def check_allocations(database, blocks):
    columns = "process_id, device, allocation_id, bytes, phase, step, category, allocated_ns, freed_ns, end_state"
    expected = [(*list(vars(b).values())[:8], b.freed and b.freed[0], "freed" if b.freed else "live") for b in blocks]
    assert Counter(tuple(row.values()) for row in database.rows(f"SELECT {columns} FROM allocations")) == Counter(
        expected
    )
    for row in database.rows("SELECT * FROM site_stats"):
        own = [b for b in of(blocks, row) if (b.phase, b.category) == (row["phase"], row["category"])]
        assert (row["blocks"], row["bytes"]) == (len(own), sum(b.bytes for b in own))
        assert row["live_bytes"] == sum(b.bytes for b in own if not b.freed)


def check_peaks(database, blocks):
    peaks = database.rows("SELECT * FROM peaks")
    assert {(p["process_id"], p["device"]) for p in peaks} == {(b.process_id, b.device) for b in blocks}
    for peak in peaks:
        ts_ns, _, seq, highest = max(levels(of(blocks, peak)), key=lambda level: level[3])
        assert (peak["peak_allocated_bytes"], peak["peak_ns"], peak["peak_seq"]) == (highest, ts_ns, seq)
        assert peak["exact"]


def check_phases(database, blocks):
    expected = defaultdict(int)
    for peak in database.rows("SELECT * FROM peaks"):
        after = {seq: total for _, _, seq, total in levels(of(blocks, peak))}
        for b in of(blocks, peak):
            key = (b.process_id, b.device, b.step, b.phase)
            expected[key] = max(expected[key], after[b.allocation_id])
    rows = database.rows("SELECT process_id, device, step, phase, peak_allocated_bytes FROM phases")
    assert {tuple(row.values())[:4]: row["peak_allocated_bytes"] for row in rows} == expected


def check_joint_peaks(database, blocks):
    for gpu in database.rows("SELECT * FROM gpu_peaks"):
        device = {"GPU-a": "cuda:0", "GPU-b": "cuda:1"}[gpu["gpu_uuid"]]
        highest = max(total for *_, total in levels([b for b in blocks if b.device == device]))
        held = "SELECT sum(bytes) AS bytes FROM holders WHERE moment = 'gpu_peak' AND gpu_id = $gpu_id"
        assert gpu["allocated_bytes"] == database.rows(held, **gpu)[0]["bytes"] == highest


def check_holders(database, blocks):
    found = holders_by_moment(database)
    for moment in database.rows("SELECT * FROM moments WHERE moment <> 'gpu_peak'"):
        live = [block for block in of(blocks, moment) if block.live_at(moment["ts_ns"], moment["seq"])]
        assert found[moment["moment_id"]] == described(live)
        assert moment["exact"]


@settings(max_examples=8)
@example(1, 3, 9000)
@given(SEEDS, PROCESSES, EVENTS)
def test_a_complete_run_gives_the_replays_blocks_peaks_and_holders(tmp_path_factory, seed, processes, events):
    directory = tmp_path_factory.mktemp("run")
    blocks = random_run(directory, seed, processes=processes, events=events)
    with memtrace_analysis.open(directory) as trace:
        database = trace._database
        for check in (check_allocations, check_peaks, check_phases, check_joint_peaks, check_holders):
            check(database, blocks)
        times = [block.allocated_ns + shift for block in blocks[:: len(blocks) // 4 + 1] for shift in (-1, 0)]
        with database.at("SELECT process_id, device, unnest($times) AS ts_ns FROM peaks", times=times) as then:
            assert len(then.rows("SELECT * FROM moments")) == len(times) * len(database.rows("SELECT * FROM peaks"))
            check_holders(then, blocks)
        assert database.notes == []


@settings(max_examples=8)
@example(1, 3, 9000)
@given(SEEDS, PROCESSES, EVENTS)
def test_gaps_lose_blocks_but_never_a_peak_and_never_invent_a_live_block(tmp_path_factory, seed, processes, events):
    directory = tmp_path_factory.mktemp("run")
    blocks = random_run(directory, seed, processes=processes, events=events, gaps=True)
    truth = {(block.process_id, block.allocation_id): block for block in blocks}
    with memtrace_analysis.open(directory) as trace:
        database = trace._database
        check_peaks(database, blocks)
        rows = database.rows("SELECT * FROM allocations")
        states = {(row["process_id"], row["allocation_id"]): row["end_state"] for row in rows}
        assert len(states) == len(rows)
        assert {key for key in states if states[key] == "live"} == {key for key in truth if not truth[key].freed}

        middles = "SELECT process_id, device, (start_ns + end_ns) // 2 AS ts_ns FROM gaps JOIN peaks USING (process_id)"
        with database.at(middles) as in_gaps:
            for each in (database, in_gaps):
                found = holders_by_moment(each)
                for moment in each.rows("SELECT * FROM moments WHERE moment <> 'gpu_peak'"):
                    live = {b.allocation_id for b in of(blocks, moment) if b.live_at(moment["ts_ns"], moment["seq"])}
                    listed = {allocation_id for allocation_id, *_ in found[moment["moment_id"]]}
                    assert listed == live if moment["exact"] else listed <= live
                    assert moment["exact"] or moment["moment"] == "instant"

        for gpu in database.rows("SELECT * FROM gpu_peaks JOIN gpus USING (gpu_id)"):
            highest = max(total for *_, total in levels([b for b in blocks if b.device in gpu["names"]]))
            assert gpu["allocated_bytes"] == highest if gpu["exact"] else gpu["allocated_bytes"] <= highest
        for health in database.rows("SELECT * FROM trace_health"):
            assert health["missing_events"] == health["dropped_events"]
            assert health["dropped_events"] == 0 or "lacks" in database.notes[0]


@settings(max_examples=5)
@example(1, 9000, 2000, True)
@example(2, 9000, 40, False)
@given(SEEDS, st.sampled_from([60, 9000]), st.sampled_from([3, 40, 2000]), st.booleans())
def test_a_timeline_keeps_the_peak_of_its_range_and_its_categories_add_up(tmp_path_factory, seed, events, points, zoom):
    directory = tmp_path_factory.mktemp("run")
    blocks = random_run(directory, seed, processes=2, events=events)
    start, end = blocks[len(blocks) // 3].allocated_ns, blocks[len(blocks) // 2].allocated_ns
    time_range = {"start_ns": start, "end_ns": end} if zoom else {}
    with memtrace_analysis.open(directory) as trace:
        gpus = [place for place in find_places(trace._database).values() if place.kind == "gpu"]
        drawn = timeline.draw(trace._database, gpus, points, **time_range)
        names = {f"gpu-{gpu['gpu_id']}": gpu["names"] for gpu in trace._database.rows("FROM gpus")}
    assert drawn
    for key, each in drawn.items():
        own = [block for block in blocks if block.device in names[key]]
        stacks = [Counter() for _ in each.instants]
        for band in (band for band in each.bands if band["part"] not in ("cache", "context")):
            for stack, size in zip(stacks, each.levels(band), strict=True):
                stack[band["part"]] += size
        assert len(stacks) <= points + 1
        if not zoom:
            assert max(stack.total() for stack in stacks) == max(total for *_, total in levels(own))
        for instant, stack in list(zip(each.instants, stacks, strict=True))[:: len(stacks) // 60 + 1]:
            if instant["seq"] is not None:
                assert stack == live_by_category(own, instant["position"], instant["leader"], instant["seq"])


def live_by_category(blocks, ts_ns, leader, seq):
    """Just after an event of the process `leader`. Events at equal times are ordered by process."""
    live = Counter()
    for block in blocks:
        own_time = ts_ns - (block.process_id > leader)
        live[block.category] += block.bytes * block.live_at(own_time, seq if block.process_id == leader else None)
    return live
