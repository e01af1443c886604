#!/usr/bin/env bash
# run_instance.sh v1 CATEGORY ONNX VNNLIB RESULT TIMEOUT
# The category is not used. Without install_tool.sh's .venv, nnproof is taken from the path.
set -euo pipefail
[[ $# == 6 && $1 == v1 ]] || { echo "usage: $0 v1 CATEGORY ONNX VNNLIB RESULT TIMEOUT" >&2; exit 2; }

PATH=$(dirname "$0")/../../.venv/bin:$PATH
exec nnproof vnncomp --timeout "$6" -- "$3" "$4" "$5"
