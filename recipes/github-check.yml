# For certificates that are committed. Copy to .github/workflows/, and fill in OWNER and COMMIT.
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
      - uses: OWNER/nnproof@COMMIT
        with:
          manifest: gate.toml
          bundle: gate-reports/bundle
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: gate-reports
          include-hidden-files: true
