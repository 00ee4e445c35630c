"""The process that copies a run's folder to Weights & Biases, until its standard input ends.

It sends only metrics that a checkpoint covers. W&B cannot take a step back, and a resume would redo the rest.
"""

import json
import os
import shutil
import sys
import threading
from pathlib import Path
from typing import Any

from commzoo.runs.folder import RECORD, WANDB_FOLDER, Run
from commzoo.runs.locks import FolderLock
from commzoo.runs.wandb.tracking import PATIENCE, RUN_START, SERVICE_START, Wandb, warn

_POLL = 2.0  # seconds
_ARTIFACTS = {"scheme": ("scheme.*", "scheme/scheme.*"), "basis": ("basis.*",), "policy": ("policy.*",)}


def _start(run: Run, options: Wandb) -> Any:
    folder = run.path / WANDB_FOLDER
    # Offline means no network at all, and the client's error reports would use one.
    os.environ |= {"WANDB_MODE": options.mode, "WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
    os.environ |= {"WANDB_DATA_DIR": str(folder), "WANDB_CACHE_DIR": str(folder)}
    os.environ.pop("WANDB_SERVICE", None)  # a caller's own W&B service ends with the caller
    import wandb

    name = str(run.record.get("id") or run.path.name)
    if options.mode == "offline":  # a kill may have torn the last log, so it is made anew from the folder
        for old in folder.glob("offline-run-*"):
            shutil.rmtree(old)
    # Its system monitor would describe this process, not the learner, and can ask cloud metadata servers.
    settings = wandb.Settings(
        x_disable_stats=True,
        x_disable_meta=True,
        x_disable_machine_info=True,
        x_service_wait=SERVICE_START,
        init_timeout=RUN_START,
        console="off",
        disable_git=True,
        save_code=False,
        symlink=False,
    )
    return wandb.init(
        id=name,
        name=run.path.name,
        dir=run.path,
        job_type=run.job,
        config=run.config | {"versions": run.record.get("versions")},
        project=options.project or os.environ.get("WANDB_PROJECT") or "commzoo",
        entity=options.entity,
        group=options.group,
        resume="allow" if options.mode == "online" else None,
        settings=settings,
    )


def _send_results(run: Run, client: Any) -> None:
    import wandb

    client.summary.update({name: value for name, value in run.result().items() if name != "out"})
    if videos := {path.stem: wandb.Video(str(path), format="gif") for path in run.path.glob("*.gif")}:
        client.log(videos)
    for kind, patterns in _ARTIFACTS.items():
        if files := sorted(path for pattern in patterns for path in run.path.glob(pattern)):
            artifact = wandb.Artifact(f"{kind}-{client.id}", kind)
            for path in files:
                artifact.add_file(str(path))
                # A log finds an artifact by its absolute path, and a run's files by their place beside the
                # log. So only these are sure to arrive if the folder is moved before `wandb sync`.
                if client.offline:
                    client.save(path, base_path=run.path, policy="end", glob=False)
            client.log_artifact(artifact)


def upload(run: Run, options: Wandb, ended: threading.Event) -> None:
    """Send the metrics of `run` as they come, until its job has `ended`; then its result, if it has one."""
    while not run.settled_lines():  # a job that is refused, or killed at once, leaves no empty run in W&B
        if ended.wait(_POLL) and not run.settled_lines():
            return
    (run.path / WANDB_FOLDER).mkdir(exist_ok=True)
    with FolderLock(run.path / WANDB_FOLDER, wait=True):  # that of a killed job may still be finishing
        client = _start(run, options)
        sent, known, last = 0, client.step if client.resumed else 0, False
        while not last:
            last = ended.wait(_POLL)
            for line in run.metrics(sent, run.settled_lines()):
                sent += 1
                if (step := int(line.get("steps", sent))) >= known:
                    client.log(line, step=step, commit=True)
        if run.finished:
            _send_results(run, client)
        client.finish(exit_code=0 if run.finished else 1)


def main(folder: str, options: str) -> None:
    ended = threading.Event()

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        ended.set()
        threading.Event().wait(2 * PATIENCE)
        os._exit(1)  # the job was killed, so nobody else will end a client that hangs

    threading.Thread(target=watch, daemon=True).start()
    try:
        upload(Run(folder), Wandb.of(json.loads(options)), ended)
    except Exception as error:
        if Path(folder, RECORD).exists():  # else the job was refused, and has said why
            warn(Path(folder), error)


if __name__ == "__main__":
    main(*sys.argv[1:])
