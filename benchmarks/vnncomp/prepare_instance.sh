#!/usr/bin/env bash
# prepare_instance.sh v1 CATEGORY ONNX VNNLIB
# Nothing is prepared or tuned. A failure here would forfeit the whole benchmark, so the files are not even read.
[[ $# == 4 && $1 == v1 ]] || { echo "usage: $0 v1 CATEGORY ONNX VNNLIB" >&2; exit 2; }
