"""The README and docs/: their Python, commands and TOML work, and their links lead somewhere."""

import os
import re
import shlex
import shutil
import sys
from collections import Counter
from dataclasses import replace
from importlib import import_module, invalidate_caches
from itertools import groupby, pairwise
from pathlib import Path
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

import gymnasium
import pettingzoo
import pytest
import torch
from markdown_it import MarkdownIt

from commzoo import cli, flags
from commzoo.errors import UsageError
from commzoo.jobs import sweep, train
from commzoo.options import from_file, overlaid
from commzoo.pretrain import recipe

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
MY_LAYOUT = "#######\n#..#.G#\n#.....#\n#######\n"
# All are imported now, so that none picks up a stand-in from `reader` and keeps it.
JOBS = {name: (import_module(f"commzoo.jobs.{call}"), call) for name, (call, _) in cli.COMMANDS.items()}

LOCAL = {"wandb": {"mode": "off"}, "device": "cpu"}
SHORT = {  # what replaces a command's own options, once those have been checked
    "list": {},
    "pretrain": {"steps": 1, **LOCAL},
    "train": {"steps": 1, "worlds": 2, "ppo": {"rollout": 2}, **LOCAL},
    "eval": {"episodes": 2, "env_options": {"max_cycles": 2}},
    "render": {"env_options": {"max_cycles": 1}},
    "report": {"episodes": 2, "animations": 0},
    "rpi": {"walks": 10, "wandb": {"mode": "off"}},
}


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def check_sweep(options):
    for run in sweep.Config.of(options).runs(Path("unused")).values():
        train.Config.of(run).resolved()


def run_command(name, *words):
    """Briefly. A line that needs a long run, Ray or a folder from another page has its options checked."""
    if {name, *words} & {"--help", "--version"}:
        return
    assert name in JOBS, f"there is no command {name!r}"
    job, call = JOBS[name]
    options = flags.parse(job.Config, words, name, "")
    options.pop("json", None)
    config = job.Config.of(options)
    inputs = [word for word in words if word.startswith("runs/") and word != options.get("out")]
    if name == "sweep":
        check_sweep(from_file(config.file, **options) if config.file else options)
    elif name in SHORT and all(map(os.path.exists, inputs)):
        getattr(job, call)(**shortened(options, name))


def shortened(options, command):
    """An algorithm of one's own takes no options of PPO."""
    own = ":" in options.get("agent", "")
    return overlaid(
        options, {name: value for name, value in SHORT[command].items() if not (own and name == "ppo")}
    )


def run_shell(text):
    for line in text.replace("\\\n", " ").splitlines():
        if not re.search(r"\b(commzoo|cd) ", line):
            continue
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for _, group in groupby(lexer, lambda word: word in ("&&", "||", ";", "|", ">")):
            words = list(group)
            if words[0] == "cd":
                os.chdir(words[1])
            elif "commzoo" in (names := [Path(word).name for word in words[:-1]]):  # as after torchrun -m
                run_command(*words[names.index("commzoo") + 1 :])


def check_toml(text):
    Path("block.toml").write_text(text, encoding="utf-8")
    options = from_file("block.toml")
    if options.keys() & {"train", "grid", "cases"}:
        check_sweep(options)
    else:
        train.Config.of(options).resolved()


def run_page(page):
    """All blocks in order, in the current folder. The Python ones share their variables."""
    variables = {"__name__": "__main__"}
    for token in tokens(page):
        if token.type not in ("fence", "code_block"):
            continue
        language, text, line = token.info.strip(), token.content, token.map[0] + 1
        try:
            if language == "python":
                if named := re.match(r"# (\w+\.py)\n", text):
                    Path(named[1]).write_text(text, encoding="utf-8")
                    invalidate_caches()
                exec(compile("\n" * line + text, page, "exec"), variables)
            elif language == "toml":
                check_toml(text)
            elif language in ("sh", ""):
                run_shell(text)
            else:
                assert language in ("text", "bibtex", "json"), f"nothing checks {language!r} blocks"
        except Exception as error:
            error.add_note(f"in the block at {page}:{line}")
            raise


def anchors(page):
    """As GitHub names headings."""
    found, seen = tokens(page), Counter()
    for opening, heading in pairwise(found):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            name = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def links(page):
    """Each relative link or picture: as it is written, its file, and its anchor."""
    for part in (part for token in tokens(page) for part in token.children or ()):
        link = part.attrs.get("href") or part.attrs.get("src")
        if link and not (url := urlsplit(link)).scheme:
            yield link, (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


def broken_links(page):
    return [
        link
        for link, file, anchor in links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]


def short_pretraining(data, options, *perception, whole=recipe.Pretraining):
    return whole(data, replace(options, steps=1), *perception)


def short_perception(readings, options, *others, whole=recipe.PerceptionTraining):
    return whole(readings, replace(options, steps=1), *others)


def short_training(*, progress=True, whole=train.train, **options):
    train.Config.of(options)
    return whole(progress=progress, **shortened(options, "train"))


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """A folder with the files that the docs take for granted. Training is short, and ids are forgotten."""
    for name in "examples", "sweeps":
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / "my.txt").write_text(MY_LAYOUT)
    (tmp_path / "my.map").write_text("type octile\nheight 3\nwidth 4\nmap\n@@@@\n@...\n@.@.\n")
    (tmp_path / "maps.yaml").write_text("four-rooms: |-\n  ..#.\n  ....\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")
    monkeypatch.setattr(recipe, "Pretraining", short_pretraining)
    monkeypatch.setattr(train, "train", short_training)
    monkeypatch.setattr(recipe, "PerceptionTraining", short_perception)
    for module in "data", "play", "subjects":
        monkeypatch.setattr(f"commzoo.pretrain.{module}.PLAYED_STEPS", 50)
    import_module("mpe2")  # which registers its envs only once
    with (
        patch.dict(pettingzoo.parallel_registry),
        patch.dict(pettingzoo.aec_registry),
        patch.dict(gymnasium.registry),
        torch.random.fork_rng(devices=[]),
    ):
        yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@every_page
def test_the_code_works(page, reader):
    run_page(page)


@every_page
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    assert set(index.parent.glob("*.md")) - {file for _, file, _ in links(index)} == {index}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```python\nimport commzoo\n```\n```python\ncommzoo.make('Forge-v0')\n```", "Forge-v0"),
        ("```py\n1\n```", "nothing checks"),
        ("    commzoo evaluate runs/a", "no command"),
        ("```sh\nls && commzoo eval runs/a \\\n  --loss 0.3  # a comment\n```", "--loss"),
        ("```sh\ncommzoo eval runs/a --channel.loss 3\n```", "from 0 to 1"),
        ("```sh\ntorchrun -m commzoo train --env-options agents=3 --out runs/a\n```", "agents"),
        ("```sh\ncommzoo train --comms pisa-69 --out runs/a\n```", "pisa-69"),
        ("```sh\ncommzoo sweep missing.toml\n```", "missing.toml"),
        ("```toml\nstep = 5\n```", "step"),
        ("```toml\n[grid]\nenv = ['Forage-v0', 'Trak-v0']\n```", "Trak-v0"),
    ],
)
def test_wrong_code_is_noticed(text, cause, reader):
    Path("page.md").write_text(text)
    with pytest.raises((UsageError, AssertionError), match=cause):
        run_page(Path("page.md"))


def test_wrong_links_are_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# One's `x`\n```\n# code\n```\n[a](#ones-x) [b](a.md#code) ![c](c.png)\n\n|h|\n|-|\n|[d](d.md)|"
    )
    assert broken_links(page) == ["a.md#code", "c.png", "d.md"]
