package main

import (
	"fmt"
	"strings"

	"gotrace/internal/api"
)

// referencePage returns the list of traced functions.
func referencePage() string {
	var out strings.Builder
	fmt.Fprintf(&out, "<!-- %s -->\n# Traced functions\n\n", generatedBy)
	out.WriteString(`Each call has these arguments, and ` + "`result`" + `. An argument marked → is shown as the call
returned it, or as its address if the call failed. A struct's members appear as
` + "`parameter.member`" + `. Functions that a newer runtime adds pass through untraced, and
` + "`gotrace record`" + ` names them.

ROCTx calls appear as marks, ranges, windows and the names of threads and streams, not as calls.
`)
	for _, l := range layers {
		funcs := l.api().Funcs
		fmt.Fprintf(&out, "\n## %s (%d functions)\n\n| Function | Arguments |\n|---|---|\n", l.title, len(funcs))
		for _, f := range funcs {
			var names []string
			for _, p := range f.Params {
				names = append(names, map[api.Mode]string{api.Out: "→"}[p.Mode]+p.Name)
			}
			fmt.Fprintf(&out, "| `%s` | %s |\n", f.Name, strings.Join(names, ", "))
		}
	}
	return out.String()
}
