#!/usr/bin/env bash
# Serves the example tables, connects a real Apache Superset to them, and charts a clustering in it.
# Usage: examples/superset/run.sh FOLDER [--stay]
# FOLDER keeps Superset's environment and state, so a second run installs nothing. With --stay, both go on serving.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?give a folder to work in}"
work=$(cd "$1" && pwd)

if [ ! -x "$work/venv/bin/superset" ]; then
  python3 -m venv "$work/venv"
  "$work/venv/bin/pip" install --quiet --requirement "$here/requirements.txt"
fi
exec python3 "$here/chart.py" "$work" "${@:2}"
