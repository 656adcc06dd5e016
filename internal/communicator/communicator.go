// Package communicator names a process's communicators as its peers name them.
package communicator

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gotrace/record"
)

// FirstUses holds when one process first used each communicator, under the text
// of a kernel's record.ArgCommunicator.
type FirstUses map[string]record.Time

// Note adds a use.
func (f FirstUses) Note(name string, at record.Time) {
	if first, ok := f[name]; !ok || at < first {
		f[name] = at
	}
}

// Shared maps each name to one that is the same on every rank. A framework's name
// for a group already is. A handle is an address in one process, so it gives way
// to its place in the order of first use, which ranks running one program share.
func (f FirstUses) Shared() map[string]string {
	names, handles := map[string]string{}, 0
	for _, name := range slices.SortedFunc(maps.Keys(f), func(a, b string) int { return cmp.Or(cmp.Compare(f[a], f[b]), cmp.Compare(a, b)) }) {
		if names[name] = name; strings.HasPrefix(name, "0x") {
			handles++
			names[name] = "handle " + strconv.Itoa(handles)
		}
	}
	return names
}
