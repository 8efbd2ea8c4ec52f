"""Checks that no file includes one that is lower in the table of docs/architecture.md."""

import re
import sys
from pathlib import Path

LAYERS = re.findall(r"^\| `([a-z/]+/)` \|", Path("docs/architecture.md").read_text(), re.MULTILINE)


def depth(path: str) -> int | None:
    return next((i for i, folder in enumerate(LAYERS) if path.startswith(folder)), None)


def faults(path: str) -> list[str]:
    own = depth(path)
    if own is None:
        return [f"{path} is in no layer"] * path.startswith(("compiler/", "server/"))
    includes = re.findall(r'^#include "(.*)"', Path(path).read_text(), re.MULTILINE)
    return [f"{path} includes {name}" for name in includes if (depth(name) or 0) > own]


if __name__ == "__main__":
    sys.exit("\n".join(fault for path in sys.argv[1:] for fault in faults(path)) or 0)
