// Package e2e tests the gotrace command as people use it: on programs that call
// the real ROCm runtimes, above the software GPU. It has no code of its own.
package e2e
