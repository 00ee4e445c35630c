"""`python -m commzoo`"""

from commzoo.cli import main

raise SystemExit(main())
