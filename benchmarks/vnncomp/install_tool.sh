#!/usr/bin/env bash
# install_tool.sh v1
# Installs this checkout into its own .venv. PYTHON names an interpreter, of version 3.11 or later.
set -euo pipefail
[[ $# == 1 && $1 == v1 ]] || { echo "usage: $0 v1" >&2; exit 2; }

root=$(cd "$(dirname "$0")/../.." && pwd)
"${PYTHON:-python3}" -m venv "$root/.venv"
"$root/.venv/bin/python" -m pip install --editable "$root"
