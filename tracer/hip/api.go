// Package hip describes the HIP runtime's functions and reads the meaning of
// their arguments. Its csrc folder holds the hooks that run in the traced
// process. It is private to the recorder, and not part of the promised API.
package hip

import (
	_ "embed"

	"gotrace/internal/api"
	"gotrace/record"
)

//go:embed api.txt
var description string

// API returns the description of the HIP functions.
var API = api.Lazy(record.HIP, description)
