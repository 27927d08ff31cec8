"""How much memory this process can have before the kernel kills it."""

import os
from functools import cache
from pathlib import Path

# By a control group's controllers, where its limit is: in version 2, and in version 1.
_LIMITS = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


@cache
def total_bytes(root: Path = Path("/")) -> int:
    """The machine's, or less in a container or under a service's limit."""
    found, memberships = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")], root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in _LIMITS:
            mount, name = _LIMITS[controllers]
            path = Path(group.lstrip("/"))
            files = (root / "sys/fs/cgroup" / mount / folder / name for folder in (path, *path.parents))
            texts = (file.read_text().strip() for file in files if os.access(file, os.R_OK))
            found += [int(text) for text in texts if text.isdecimal()]
    return min(found)
