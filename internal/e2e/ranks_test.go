//go:build linux && amd64

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"gotrace/analysis/summary"
	"gotrace/internal/perfettotest"
	"gotrace/internal/report"
	"gotrace/internal/rocmtest"
	"gotrace/internal/testenv"
)

// kernelsInAStep is how many the pipeline example launches.
const kernelsInAStep = 13

// mustHoldRanks checks that a trace or folder has one step of the pipeline
// example for each rank, and nothing else.
func (w *workspace) mustHoldRanks(path string, want ...int) {
	w.t.Helper()
	var s summary.Result
	w.decode("gotrace summary "+path, &s)
	var got []int
	for _, g := range s.GPUs {
		if g.Rank != nil {
			got = append(got, *g.Rank)
		}
	}
	if !slices.Equal(got, want) || !s.Complete || s.Kernels.Count != int64(len(want))*kernelsInAStep {
		w.t.Errorf("%s has ranks %v, not %v, and %d kernels: %+v", path, got, want, s.Kernels.Count, s.Run)
	}
}

func TestMPIJobBlamesItsLateRank(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "mpirun")
	w := newWorkspace(t, "APP="+rocmtest.Oldest.Build(t, "testdata/straggler.hip", "-lmpi"))
	w.expect(0, `mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl self,tcp --mca pml ob1 \
		--mca btl_tcp_if_include lo --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 \
		-np 4 gotrace record --vgpu --strict -o run/ "$APP"; ls run | wc -l`, `(?m)^4$`)
	w.expect(0, "gotrace merge run -o all.pftrace", "^4 of 4 ranks in 4 files; all parts share one clock")
	for _, path := range []string{"run", "all.pftrace"} {
		var x report.Explanation
		w.decode("gotrace explain "+path, &x)
		if r := x.Ranks; r == nil || r.Collectives != 8 || r.Straggler == nil || *r.Straggler.Rank != 3 || r.WaitingNS < r.TransferNS {
			t.Errorf("%s: %+v", path, r)
		}
	}
	w.expect(0, "gotrace explain run", `^The others wait for rank 3\n`, `main cause: .* in range "slow disk"`)
	w.expect(0, "gotrace diff run all.pftrace", "^PASS")
	w.expect(0, "rm run/*rank2*; gotrace merge run -o some.pftrace", "3 of 4 ranks", "missing ranks: 2\n")

	const arrows = `select count(*), sum(caller.name != gpu.name) from flow
		join slice a on a.id = slice_out join thread_track on thread_track.id = a.track_id join thread using (utid) join process caller on caller.upid = thread.upid
		join slice b on b.id = slice_in join process_track on process_track.id = b.track_id join process gpu on gpu.upid = process_track.upid
		where b.category = 'kernel'`
	if got := perfettotest.Query(t, filepath.Join(w.dir, "all.pftrace"), arrows)[0].String(); got != "64|0" {
		t.Errorf("arrows, and those that cross ranks: %s", got)
	}
}

// torchrun starts its ranks as this script does.
const likeTorchrun = `cat >launch <<'END'
for rank; do
	RANK=$rank LOCAL_RANK=$rank WORLD_SIZE=4 TORCHELASTIC_RUN_ID=none "$APP" 1 &
done
wait
END`

func TestLauncherUnderOneRecorder(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, "APP="+example(t, rocmtest.Newest, "pipeline"))
	w.expect(0, likeTorchrun)
	w.expect(0, "gotrace record --vgpu -o one.pftrace sh launch 0 1 2 3", "4 ranks")
	w.mustHoldRanks("one.pftrace", 0, 1, 2, 3)
	labels := perfettotest.Query(t, filepath.Join(w.dir, "one.pftrace"), "select count(distinct name) from process where name glob 'Rank [0-3]: pipeline*'")
	if labels[0].Int() != 4 {
		t.Errorf("Perfetto labels %v ranks", labels[0])
	}
	w.expect(0, "gotrace record --vgpu --ranks 1,3 -o some/ sh launch 0 1 2 3; ls some | wc -l", `(?m)^2$`)
	w.mustHoldRanks("some", 1, 3)

	// srun starts one torchrun on each node, whose own rank is the node's number.
	w.expect(0, `export SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=2
		SLURM_PROCID=0 gotrace record --vgpu -o nodes/ sh launch 0 1
		SLURM_PROCID=1 gotrace record --vgpu -o nodes/ sh launch 2 3`)
	w.mustHoldRanks("nodes", 0, 1, 2, 3)
	w.expect(0, "gotrace merge nodes -o nodes.pftrace", "^4 of 4 ranks")
}

func TestEqualPIDsOnManyHostsDoNotCollide(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, "APP="+example(t, rocmtest.Oldest, "pipeline"))
	w.needNamespaces()
	const ranks = 16
	w.expect(0, fmt.Sprintf(`export SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=%d
		mkdir run
		for SLURM_PROCID in $(seq 0 $((SLURM_NTASKS - 1))); do
			export SLURM_PROCID
			unshare --map-root-user --uts --pid --fork --mount-proc sh -ec '
				hostname node$SLURM_PROCID
				gotrace record --vgpu --strict -o run/job.pftrace sh -c "echo 999 >/proc/sys/kernel/ns_last_pid; $APP 1; true"' &
		done
		for job in $(jobs -p); do wait $job; done`, ranks))
	var s summary.Result
	w.decode("gotrace summary run", &s)
	var all []int
	for rank, g := range s.GPUs {
		if all = append(all, rank); g.PID != s.GPUs[0].PID || g.Host != fmt.Sprint("node", rank) {
			t.Errorf("rank %d is %+v, and rank 0 has the pid %d", rank, g.Owner, s.GPUs[0].PID)
		}
	}
	w.expect(0, "gotrace merge run -o all.pftrace", "^16 of 16 ranks in 16 files from 16 hosts")
	w.mustHoldRanks("run", all...)
	w.mustHoldRanks("all.pftrace", all...)
}
