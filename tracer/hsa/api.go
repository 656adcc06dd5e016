// Package hsa describes the HSA runtime's functions, and decodes its packets
// and kernel descriptors. Its csrc folder holds the hooks that run in the traced
// process. It is private to the recorder, and not part of the promised API.
package hsa

import (
	_ "embed"

	"gotrace/internal/api"
	"gotrace/record"
)

//go:embed api.txt
var description string

// API returns the description of the HSA functions.
var API = api.Lazy(record.HSA, description)
