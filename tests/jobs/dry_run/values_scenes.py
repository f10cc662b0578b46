"""Runs the scenes of a job one after another, and says how each ended."""

import json
import sys
import traceback


def run(scenes):
    """A scene is a function whose name begins with `scene_`. The command line may name some."""
    for name, scene in list(scenes.items()):
        if name.startswith("scene_") and (name := name.removeprefix("scene_")) in (sys.argv[1:] or [name]):
            try:
                outcome = {"result": scene()}
            except Exception:
                outcome = {"error": traceback.format_exc()}
            line = f"TRUTH {json.dumps({'scene': name, **outcome})}\n"
            print(line, end="", flush=True)  # one write, so that the ranks' lines do not mix
