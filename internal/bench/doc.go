// Package bench measures what recording costs, on the real ROCm runtimes above
// the software GPU. scripts/bench runs it, and docs/performance.md explains it.
package bench
