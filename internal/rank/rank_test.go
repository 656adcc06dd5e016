package rank_test

import (
	"strings"
	"testing"

	"gotrace/internal/rank"
	"gotrace/record"
)

func TestOf(t *testing.T) {
	const srun = " SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_JOB_ID=77 SLURM_STEP_ID=0"
	none := rank.Place{Rank: record.NoRank}
	for env, want := range map[string]rank.Place{
		"RANK=3 WORLD_SIZE=8 TORCHELASTIC_RUN_ID=none":                          {Rank: 3, Size: 8},
		"RANK=9 WORLD_SIZE=16 TORCHELASTIC_RUN_ID=a" + srun:                     {Rank: 9, Size: 16, Job: "a"},
		"OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6 PMIX_NAMESPACE=n" + srun: {Rank: 5, Size: 6, Job: "n"},
		"PMI_RANK=2 PMI_SIZE=4":                                                 {Rank: 2, Size: 4},
		"MV2_COMM_WORLD_RANK=0 MV2_COMM_WORLD_SIZE=2":                           {Rank: 0, Size: 2},
		srun:                            {Rank: 1, Size: 2, Job: "77.0"},
		"SLURM_PROCID=0 SLURM_NTASKS=8": none, // a batch script
		"RANK=1":                        none,
		"RANK=-1 WORLD_SIZE=2":          none,
		"RANK=captain WORLD_SIZE=2":     none,
	} {
		variables := map[string]string{}
		for _, pair := range strings.Fields(env) {
			name, value, _ := strings.Cut(pair, "=")
			variables[name] = value
		}
		if got := rank.Of(func(name string) string { return variables[name] }); got != want {
			t.Errorf("%s: got %+v, want %+v", env, got, want)
		}
	}
}

func TestSet(t *testing.T) {
	set, err := rank.ParseSet("0-7, 31")
	for n, want := range map[int]bool{0: true, 7: true, 8: false, 31: true, 32: false, record.NoRank: true} {
		if err != nil || set.Has(n) != want {
			t.Errorf("rank %d: %v", n, err)
		}
	}
}

func FuzzParseSet(f *testing.F) {
	for _, bad := range []string{"", "3-1", "-1", "1,,2", "a", "1-", "1--2"} {
		if _, err := rank.ParseSet(bad); err == nil {
			f.Errorf("%q was accepted", bad)
		}
		f.Add(bad)
	}
	f.Fuzz(func(t *testing.T, list string) {
		if set, err := rank.ParseSet(list); err == nil && (set[0][0] < 0 || !set.Has(set[0][0])) {
			t.Errorf("%q gives %v", list, set)
		}
	})
}
