// Package rccl describes RCCL's functions and reads the meaning of their
// arguments. It is private to the recorder, and not part of the promised API.
package rccl

import (
	_ "embed"

	"gotrace/internal/api"
	"gotrace/record"
)

//go:embed api.txt
var description string

// API returns the description of the RCCL functions.
var API = api.Lazy(record.RCCL, description)
