# A GitHub workflow that gates pull requests on the runs last recorded on main.
# It expects a copy of gotrace, such as a submodule, in tools/gotrace.
name: GPU gate
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  gate:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - run: make bench
      - uses: actions/cache/restore@v4
        with:
          path: gpu-runs
          key: gpu-runs-${{ github.event.pull_request.base.sha }}
          restore-keys: gpu-runs-
      - run: if [ -d gpu-runs ]; then mv gpu-runs gpu-baseline; fi
      - id: gate
        uses: ./tools/gotrace
        with:
          command: ./bench
          baseline: gpu-baseline
          traces: gpu-runs
      # What is on main is the baseline, whatever the verdict was.
      - if: ${{ !cancelled() && github.event_name == 'push' && steps.gate.outputs.verdict != '' }}
        uses: actions/cache/save@v4
        with:
          path: gpu-runs
          key: gpu-runs-${{ github.sha }}
