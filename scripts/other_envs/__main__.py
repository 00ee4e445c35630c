"""python -m scripts.other_envs [tried] [messages] [speed]. Finished runs in runs/other-envs are kept."""

import sys
from pathlib import Path

from scripts.other_envs.messages import messages
from scripts.other_envs.speed import speed
from scripts.other_envs.tried import tried
from scripts.pages import rewrite

TABLES = {"tried": tried, "messages": messages, "speed": speed}

for name in sys.argv[1:] or TABLES:
    rewrite(Path("docs/other-envs.md"), {name: TABLES[name]()})
