// Package rank reads a process's place in a parallel job from its environment.
package rank

import (
	"fmt"
	"strconv"
	"strings"

	"gotrace/record"
)

// A Place is a process's part in a job.
type Place struct {
	Rank int // record.NoRank outside a job
	Size int // 0 if unknown
	Job  string
}

// launchers are listed innermost first: torchrun runs under mpirun, and that under srun.
var launchers = []struct {
	rank, size string
	needs      string // without this, the rank variable does not mean a rank
	job        []string
}{
	{"RANK", "WORLD_SIZE", "WORLD_SIZE", []string{"TORCHELASTIC_RUN_ID"}},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "", []string{"PMIX_NAMESPACE"}},
	{"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "", nil},
	{"PMI_RANK", "PMI_SIZE", "", []string{"PMI_KVSNAME"}},
	// A batch script has SLURM_PROCID too, but only srun's tasks have a step.
	{"SLURM_PROCID", "SLURM_NTASKS", "SLURM_STEP_ID", []string{"SLURM_JOB_ID", "SLURM_STEP_ID"}},
	{"PMIX_RANK", "", "", []string{"PMIX_NAMESPACE"}},
}

// Of returns the place that the environment gives.
func Of(getenv func(string) string) Place {
	for _, l := range launchers {
		rank, err := strconv.Atoi(getenv(l.rank))
		if err != nil || rank < 0 || l.needs != "" && getenv(l.needs) == "" {
			continue
		}
		size, _ := strconv.Atoi(getenv(l.size))
		var job []string
		for _, name := range l.job {
			if value := getenv(name); value != "" && value != "none" { // torchrun's default
				job = append(job, value)
			}
		}
		return Place{rank, max(size, 0), strings.Join(job, ".")}
	}
	return Place{Rank: record.NoRank}
}

// A Set is a choice of ranks. The empty Set has them all.
type Set [][2]int

// ParseSet reads a list such as "0-7,31".
func ParseSet(list string) (Set, error) {
	var set Set
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(item), "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.Atoi(from)
		last, err2 := strconv.Atoi(to)
		if err1 != nil || err2 != nil || last < first {
			return nil, fmt.Errorf("%q is not a rank or a range of ranks; write them as in 0-7,31", item)
		}
		set = append(set, [2]int{first, last})
	}
	return set, nil
}

// Has reports whether the rank is chosen. A process with no rank always is.
func (s Set) Has(rank int) bool {
	for _, r := range s {
		if r[0] <= rank && rank <= r[1] {
			return true
		}
	}
	return len(s) == 0 || rank == record.NoRank
}
