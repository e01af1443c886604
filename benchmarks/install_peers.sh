#!/bin/sh
# Installs the peers for `python -m benchmarks.run --peers DIR`, each in a virtual environment of its own.
# Needs Python 3.11 on x86-64 Linux. pip's warnings about torchvision, torchaudio and onnx2torch are expected.
set -eu

if [ $# -ne 1 ]; then
    echo "usage: $0 DIR" >&2
    exit 2
fi
mkdir -p "$1"
cd "$1"

for peer in neuralsat vibecheck marabou; do
    "${PYTHON:-python3.11}" -m venv "$peer"
done

neuralsat/bin/pip install torch==2.13.0
neuralsat/bin/pip install --no-deps neuralsat==0.2.17
neuralsat/bin/pip install beartype coloredlogs gurobipy joblib numpy onnx onnxruntime onnxsim packaging Pillow \
    "protobuf<6" psutil requests scipy sortedcontainers termcolor tqdm
# NeuralSAT imports torchvision, but uses it only for NonMaxSuppression.
touch "$(neuralsat/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/torchvision.py"

vibecheck/bin/pip install torch==2.13.0
vibecheck/bin/pip install --no-deps vibecheck-nn==1.1.0
vibecheck/bin/pip install gurobipy numpy onnx==1.21.0 onnxruntime==1.26.0 onnxsim scipy

marabou/bin/pip install maraboupy==2.0.0
