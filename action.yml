name: nnproof gate
description: Pass only if every requirement in a manifest is proved of its model, and the proof is checked.

inputs:
  manifest:
    description: The path of the manifest.
    default: gate.toml
  check-only:
    description: With "true", check the stored certificates. With "false", also search for those that do not hold.
    default: "true"
  timeout:
    description: Seconds for each search. By default, what the manifest says.
    default: ""
  reports:
    description: The folder for junit.xml and evidence.json.
    default: gate-reports
  bundle:
    description: A new folder for the bundle. By default none is written.
    default: ""
  python-version:
    description: The Python that runs nnproof. The job's own stays as it is.
    default: "3.12"

runs:
  using: composite
  # An expression inside a script would be pasted into it as code, so each reaches the shell through env.
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - name: Install nnproof
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/nnproof"
        "$RUNNER_TEMP/nnproof/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    - name: Run the gate
      shell: bash
      env:
        MANIFEST: ${{ inputs.manifest }}
        CHECK_ONLY: ${{ inputs.check-only }}
        TIMEOUT: ${{ inputs.timeout }}
        REPORTS: ${{ inputs.reports }}
        BUNDLE: ${{ inputs.bundle }}
      run: |
        flags=(--junit="${REPORTS:-.}/junit.xml" --evidence="${REPORTS:-.}/evidence.json")
        case "$CHECK_ONLY" in
          true) flags+=(--check-only) ;;
          false) ;;
          *) echo '::error::check-only must be "true" or "false"'; exit 2 ;;
        esac
        if [ -n "$TIMEOUT" ]; then flags+=(--timeout="$TIMEOUT"); fi
        if [ -n "$BUNDLE" ]; then flags+=(--bundle="$BUNDLE"); fi
        "$RUNNER_TEMP/nnproof/bin/nnproof" gate "${flags[@]}" -- "$MANIFEST"
