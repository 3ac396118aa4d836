"""Make .venv from requirements.txt, with links to the releases in the folder that mirror.txt names.

It stands in for pip, which would take longer than all the rest of a check.
"""

import venv
from pathlib import Path

venv.create(".venv", clear=True, symlinks=True)
(packages,) = Path(".venv").glob("lib/*/site-packages")
mirror = Path(Path("mirror.txt").read_text())
for line in Path("requirements.txt").read_text().splitlines():
    if pin := line.partition("#")[0].strip():
        for folder in (mirror / pin).iterdir():
            if folder.name != "bin":
                (packages / folder.name).symlink_to(folder)
