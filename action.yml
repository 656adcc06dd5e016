name: gotrace GPU gate
description: Record a GPU program, compare it with stored runs, and write the job summary
inputs:
  command:
    description: The shell command to record
    required: true
  baseline:
    description: A folder of stored runs, or one trace. If it is missing, the runs are only recorded
    required: true
  traces:
    description: The folder for the new runs, which can be stored as the next baseline
    default: gotrace-runs
  runs:
    description: How many times to record the command
    default: "5"
  vgpu:
    description: Whether to run on the software GPU, and compare work only
    default: "false"
  config:
    description: A TOML file with the gate's settings
    default: ""
  fail-on-inconclusive:
    description: Whether an inconclusive verdict fails the step
    default: "false"
outputs:
  verdict:
    description: pass, regression, inconclusive or no-baseline
    value: ${{ steps.gate.outputs.verdict }}
  report:
    description: The path of the HTML report
    value: ${{ steps.gate.outputs.report }}
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v5
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false
    - id: gate
      shell: bash
      # Inputs go through the environment, so that none is read as part of a script.
      run: '"$GITHUB_ACTION_PATH/scripts/github-action"'
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_TRACES: ${{ inputs.traces }}
        INPUT_RUNS: ${{ inputs.runs }}
        INPUT_VGPU: ${{ inputs.vgpu }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_FAIL_ON_INCONCLUSIVE: ${{ inputs.fail-on-inconclusive }}
