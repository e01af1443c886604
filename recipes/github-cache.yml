# For certificates that CI finds, and keeps in its cache. Copy to .github/workflows/, and fill in OWNER and COMMIT.
# The manifest must store them under certificates/. A cached certificate is always checked again, so a wrong or
# tampered one costs only time.
name: gate
on: [push, pull_request]
permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
      - id: restore
        uses: actions/cache/restore@v4
        with:
          path: certificates
          # 1 is the certificate format's version. A cache cannot be overwritten, so each run has a key of its own.
          key: nnproof-1-${{ hashFiles('gate.toml', '**/*.onnx', '**/*.onnx.data', '**/*.vnnlib', '**/*.npz') }}-${{ github.run_id }}-${{ github.run_attempt }}
          # The latest for these very files, or else the latest of all, for its proofs and counterexamples to be reused.
          restore-keys: |
            nnproof-1-${{ hashFiles('gate.toml', '**/*.onnx', '**/*.onnx.data', '**/*.vnnlib', '**/*.npz') }}-
            nnproof-1-
      - uses: OWNER/nnproof@COMMIT
        with:
          manifest: gate.toml
          check-only: "false"
          timeout: "600"
          bundle: gate-reports/bundle
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }} # a red run's counterexample is worth keeping too
        with:
          path: certificates
          key: ${{ steps.restore.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: gate-reports
          include-hidden-files: true
