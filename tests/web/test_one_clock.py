"""Answers, the filters in seconds and the page's timeline count from the same time."""

import itertools
import json
import re

import pytest

from memtrace_analysis.text import units
from support.command import memtrace


@pytest.fixture
def tab(service, new_tab):
    tab = new_tab()
    tab.open(service.link(f"/runs/{service.run('questions_training.py')}", "place=gpu-1"))
    return tab


def command(training, question, *flags):
    return json.loads(memtrace("query", question, training.trace, *flags, "--format", "json").stdout)


def test_the_peak_is_at_one_time_in_an_answer_on_the_timeline_and_in_the_filters(tab, training, truth):
    curve, (start, end) = tab.series()["total"], tab.time_range()
    said = re.search(r"Highest: .+? at ([\d.]+) s", tab.ask("memory over time on gpu 1").inner_text())
    seconds = float(said[1])
    assert seconds == pytest.approx(curve["x"][curve["y"].index(max(curve["y"]))], abs=(end - start) / 100)
    assert said[0] in " ".join(command(training, "memory over time on gpu 1")["notes"])
    around = ["--since-seconds", seconds - 0.001, "--until-seconds", seconds + 0.001]
    (row,) = command(training, "peak on gpu 1", *around)["rows"]
    assert row["peak_allocated_bytes"] == max(truth[1]["step_peaks"])


def test_a_question_about_a_quiet_instant_gives_what_the_timeline_shows_then(tab, training):
    curve = tab.series()["total"]
    levels = zip(itertools.pairwise(curve["x"]), curve["y"], strict=False)
    (start, end), level = max((each for each in levels if each[1]), key=lambda each: each[0][1] - each[0][0])
    question = f"what is holding memory on gpu 1 at {(start + end) / 2:.4f} s"
    held = sum(row["bytes"] for row in command(training, question)["rows"])
    assert held == pytest.approx(level, abs=max(curve["y"]) / 500)
    assert f"{units.format_size(held)} in tensors at " in tab.ask(question).inner_text()
