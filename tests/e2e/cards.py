"""Stand-ins for NVIDIA's driver and its management library, with any number of cards."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="the stand-in needs a compiler")

# As the real one, it numbers the cards that CUDA_VISIBLE_DEVICES names by number or by UUID.
_DRIVER = """
#include <stdlib.h>
#include <string.h>
static struct { char *name, *id, *own, *whole; } all[] = {%s};
static int seen[16], count;
int cuInit(unsigned flags) {
  int total = sizeof all / sizeof *all;
  char *list = getenv("CUDA_VISIBLE_DEVICES");
  count = 0;
  if (!list) for (; count < total; count++) seen[count] = count;
  for (char *word = list ? strtok(strdup(list), ",") : 0; word; word = strtok(0, ","))
    for (int n = 0; n < total; n++)
      if (!strcmp(word, all[n].id) || (word[0] == '0' + n && !word[1])) seen[count++] = n;
  return count ? 0 : 100;
}
int cuGetErrorString(int status, char **text) { *text = "no CUDA-capable device"; return 0; }
int cuDeviceGetCount(int *found) { *found = count; return 0; }
int cuDeviceGet(int *device, int number) { *device = seen[number]; return 0; }
int cuDeviceGetName(char *name, int size, int n) { strcpy(name, all[n].name); return 0; }
int cuDeviceGetUuid(char *uuid, int n) { memcpy(uuid, all[n].whole, 16); return 0; }
int cuDeviceGetUuid_v2(char *uuid, int n) { memcpy(uuid, all[n].own, 16); return 0; }
"""


@dataclass
class Card:
    """A name that ends in "slice" is a MIG slice's. `users` are the ids of others' processes."""

    name: str
    own: str
    clock_mhz: int
    free_bytes: int = 80 << 30
    watts: int = 700
    users: tuple = ()

    @property
    def id(self):
        kind = "MIG" if self.name.endswith("slice") else "GPU"
        return f"{kind}-{uuid.UUID(bytes=self.own.encode())}"

    @property
    def lock_file(self):
        return Path(f"/tmp/perfgate-{self.id}.lock")

    @property
    def lock(self):
        return FileLock(self.lock_file)


@pytest.fixture
def cards(tmp_path, monkeypatch):
    """Call it with their names. The first one's clock is at 1000 MHz, the next one's at 1100."""
    made = []

    def install(*names):
        made.extend(
            Card(name, uuid.uuid4().hex[:16], 1000 + 100 * n) for n, name in enumerate(names)
        )
        rows = ((c.name, c.id, c.own, c.own if c.id[0] == "G" else "0" * 16) for c in made)
        table = ",".join("{" + json.dumps(row)[1:-1] + "}" for row in rows)
        build = ["cc", "-shared", "-fPIC", "-xc", "-o", tmp_path / "libcuda.so.1", "-"]
        subprocess.run(build, input=_DRIVER % table, text=True, check=True)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setitem(sys.modules, "pynvml", _management_library(made))
        return made

    yield install
    for card in made:
        card.lock_file.unlink(missing_ok=True)


def _management_library(made):
    return SimpleNamespace(
        nvmlInit=lambda: None,
        nvmlDeviceGetHandleByUUID={card.id: card for card in made}.get,
        nvmlDeviceGetDeviceHandleFromMigDeviceHandle=lambda card: card,
        nvmlDeviceGetClockInfo=lambda card, kind: card.clock_mhz,
        nvmlDeviceGetEnforcedPowerLimit=lambda card: 1000 * card.watts,
        nvmlDeviceGetMemoryInfo=lambda card: SimpleNamespace(free=card.free_bytes),
        nvmlDeviceGetComputeRunningProcesses=lambda card: [
            SimpleNamespace(pid=pid, usedGpuMemory=None) for pid in card.users
        ],
    )
