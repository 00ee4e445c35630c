"""Sends three runs that want any GPU and one that wants cuda:1, and prints what their workers were given."""

import json
import os
from functools import partial
from pathlib import Path

from commzoo.runs.folder import Run
from commzoo.runs.sweep.cluster import Assignment, connected


def probe(note, folder):
    import ray

    seen = {"process": os.getpid(), "address": ray.util.get_node_ip_address(), "home": os.environ["HOME"]}
    note.write_text(json.dumps(seen | {"gpus": os.environ["CUDA_VISIBLE_DEVICES"]}))


def main():
    notes = [Path(f"note-{number}").absolute() for number in range(4)]
    before = dict(os.environ)
    with connected(None, named_gpus=["cuda:1"]) as scheduler:
        for note, gpu in zip(notes, ["GPU", "GPU", "GPU", "cuda:1"], strict=True):
            run = Run.create(note.with_suffix(".run"), "probe", {})
            scheduler.send(Assignment(run, partial(probe, note), {"CPU": 1, gpu: 1}, print))
        while scheduler:
            scheduler.attend(seconds=1)
    assert os.environ == before
    print(json.dumps([json.loads(note.read_text()) for note in notes]))
