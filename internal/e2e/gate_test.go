//go:build linux && amd64

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"gotrace/internal/rocmtest"
	"gotrace/internal/testenv"
)

func TestCIRecipe(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, "GATE_VGPU=1", "APP="+rocmtest.Newest.Build(t, "testdata/gated.hip"))
	const gate = `"$SOURCE/examples/ci/gate.sh" `
	w.expect(0, gate+`"$APP" "$APP"`, "PASS: no more work")
	w.expect(1, gate+`"$APP" "$APP sync"`, "REGRESSION: more synchronisations")
	comment := w.expect(0, "test -s gate-output/report.html; cat gate-output/comment.md", "^### REGRESSION", "`hipStreamSynchronize` . 20 calls")
	if host, _ := os.Hostname(); regexp.MustCompile(`/\w+/|\b` + regexp.QuoteMeta(host) + `\b`).MatchString(comment) {
		t.Errorf("the comment names a path or the host:\n%s", comment)
	}
	w.expect(2, gate+`"$APP" 'echo no $((6 * 7)); false'`, "no 42\n", "the head command failed in run 1")
}

func TestActionScript(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, "APP="+rocmtest.Newest.Build(t, "testdata/gated.hip"),
		"GITHUB_ACTION_PATH="+testenv.Root(), "GITHUB_OUTPUT=output", "GITHUB_STEP_SUMMARY=summary", "RUNNER_TEMP="+t.TempDir(),
		"INPUT_BASELINE=stored runs", "INPUT_RUNS=2", "INPUT_VGPU=true", "INPUT_CONFIG=", "INPUT_FAIL_ON_INCONCLUSIVE=false")
	step := func(status int, inputs string, want ...string) {
		t.Helper()
		w.expect(status, `: >output >summary; trap 'cat output summary' EXIT; `+inputs+` "$SOURCE/scripts/github-action"`, want...)
	}
	step(0, `INPUT_COMMAND=$APP INPUT_TRACES='stored runs' INPUT_BASELINE=none`, "verdict=no-baseline", "### No baseline")
	step(0, `INPUT_COMMAND=$APP INPUT_TRACES=same`, "verdict=pass", "### PASS", "2 runs against 2")
	step(1, `INPUT_COMMAND="$APP sync" INPUT_TRACES=worse`, "verdict=regression", `report=.*\.html`, "### REGRESSION")
	w.expect(0, `echo 'ignore = ["StreamSync"]' >gate.toml`)
	step(0, `INPUT_COMMAND="$APP sync" INPUT_TRACES=excused INPUT_CONFIG=gate.toml INPUT_RUNS=1`, "verdict=pass")
	step(2, `INPUT_COMMAND=$APP INPUT_TRACES=same`, "::error .*is not empty")
	step(2, `INPUT_COMMAND=false INPUT_TRACES=failed`, "::error .*run 1 of the command failed")

	// A head that stops launching kernels cannot be judged.
	const noKernels = `INPUT_COMMAND="$APP idle" INPUT_RUNS=1 `
	step(0, noKernels+`INPUT_TRACES=open`, "verdict=inconclusive", "::warning")
	step(3, noKernels+`INPUT_TRACES=strict INPUT_FAIL_ON_INCONCLUSIVE=true`, "verdict=inconclusive")
}

// actionlint checks an action through a workflow that uses it.
func TestActionAndWorkflowLint(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, "LINT="+testenv.Tool(t, filepath.Join("actionlint", "bin", "actionlint")))
	w.expect(0, `git init -q; mkdir -p .github/workflows tools/gotrace
		cp "$SOURCE/action.yml" tools/gotrace; cp "$SOURCE/examples/ci/workflow.yml" .github/workflows
		"$LINT"`)
	w.expect(1, `sed -i s/baseline:/baselines:/ .github/workflows/workflow.yml; "$LINT"`, `input "baselines" is not defined`)
}
