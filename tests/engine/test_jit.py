import os
import shutil
import subprocess
import sys
from pathlib import Path

import clusterql

# The type of the argument is named for the value, so the cache also holds one that no longer exists.
CALLEE = """from collections import namedtuple
from clusterql.engine.jit import kernel
Given = Given{0} = namedtuple("Given{0}", "number")
@kernel
def inner():
    return {0}
"""
CALLER = "from clusterql.engine.callee import Given, inner, kernel\n@kernel\ndef outer(_):\n    return inner()\n"
RUN = "from clusterql.engine.caller import Given, outer; print(outer(Given(0)), len(outer.stats.cache_hits))"


def test_the_cache_serves_until_a_file_that_the_kernel_imports_changes(tmp_path):
    package = shutil.copytree(
        Path(clusterql.__file__).parent, tmp_path / "clusterql", ignore=lambda *_: ["__pycache__"]
    )
    (package / "engine" / "caller.py").write_text(CALLER)
    printed = []
    for value in (1, 1, 22):
        (package / "engine" / "callee.py").write_text(CALLEE.format(value))
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        printed += [subprocess.check_output([sys.executable, "-c", RUN], cwd=tmp_path, env=environment, text=True)]
    assert printed == ["1 0\n", "1 1\n", "22 0\n"]
