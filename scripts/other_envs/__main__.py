"""python -m scripts.other_envs [tried] [messages] [images] [speed]. It keeps runs in runs/other-envs."""

import sys
from pathlib import Path

from scripts.other_envs.images import images
from scripts.other_envs.messages import messages
from scripts.other_envs.speed import speed
from scripts.other_envs.tried import tried
from scripts.pages import rewrite

TABLES = {"tried": tried, "messages": messages, "images": images, "speed": speed}

for name in sys.argv[1:] or TABLES:
    rewrite(Path("docs/other-envs.md"), {name: TABLES[name]()})
