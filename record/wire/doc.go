// Package wire is the one schema of the memory that the agent and the recorder
// share: the segment's control words and the records in its rings. The C
// header internal/agent/csrc/wire.h is generated from these declarations, with
// an assertion on every offset.
//
// It is private to the agent and the recorder of one build, and not part of
// the promised API.
package wire
