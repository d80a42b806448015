"""Writes the macros into the dbt project of the current folder."""

import sys
from importlib.resources import files
from pathlib import Path

if not Path("dbt_project.yml").exists():
    sys.exit("There is no dbt_project.yml here. Run this in your dbt project's folder.")
target = Path("macros", "clusterql.sql")
target.parent.mkdir(exist_ok=True)
target.write_bytes(files(__package__).joinpath("macros.sql").read_bytes())
print(f"Wrote {target}")
