package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gotrace/internal/api"
	"gotrace/tracer/cuda"
)

// cuptiVersions are the symbol versions of the releases of CUPTI that the agent supports.
var cuptiVersions = []string{"libcupti.so.12", "libcupti.so.13"}

// cudaFunctions returns the C table by which the agent copies the arguments of CUDA's calls.
func cudaFunctions() string {
	var index, table strings.Builder
	rows := []string{"{0}"}
	functions := cuda.Functions()
	for _, number := range slices.Sorted(maps.Keys(functions)) {
		f := functions[number]
		row := cudaRow(f.Func)
		if !slices.Contains(rows, row) {
			rows = append(rows, row)
		}
		fmt.Fprintf(&index, "\t[%d] = %d, /* %s */\n", number, slices.Index(rows, row), f.Name)
	}
	for _, row := range rows {
		fmt.Fprintf(&table, "\t%s,\n", row)
	}
	return fmt.Sprintf("/* %s */\n#include \"client.h\"\n\nconst struct gt_cuda_function gt_cuda_functions[] = {\n%s};\n\n"+
		"const uint8_t gt_cuda_index[GT_CUDA_FUNCTIONS] = {\n%s};\n", generatedBy, table.String(), index.String())
}

// cudaRow returns a struct gt_cuda_function. The compiler refuses what does not fit in one.
func cudaRow(f *api.Func) string {
	traits := "CUDA_DESCRIBED"
	for _, tag := range []string{"ignore", "always", "poll", "launch", "sync", "resume", "pause"} {
		if f.Has(tag) {
			traits += " | CUDA_" + strings.ToUpper(tag)
		}
	}
	var follow []string
	for _, p := range f.Params {
		if p.Mode != api.ByValue {
			follow = append(follow, fmt.Sprintf("{%d, %d, %d, %t}", p.Offset, p.Target, p.TargetBytes, p.Mode == api.In))
		}
	}
	if len(follow) == 0 {
		follow = []string{"{0}"}
	}
	return fmt.Sprintf("{%s, %d, %d, {%s}}", traits, f.Passed, f.Fixed, strings.Join(follow, ", "))
}
