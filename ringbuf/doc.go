// Package ringbuf carries records from the threads of a traced process to the
// recorder, through shared memory and without locks. It knows bytes only. It
// is private to the agent and the recorder, and not part of the promised API.
//
// Each process has one segment, a sealed memory file laid out by package wire:
//
//	┌─────────┬───────────────────┬───────────────────────────────────────┐
//	│ Segment │ Ring Ring Ring …  │ chunk chunk chunk …                   │
//	└─────────┴───────────────────┴───────────────────────────────────────┘
//	 gate,      one per thread:     128 KiB of 64-byte slots each.
//	 budget,    head,               A ring is a chain of them:
//	 free lists open calls          [records… link]→[records… link]→[rec…
//	                                     ↑ tail                        ↑ head
//
// A ring grows by linking in another chunk, and a drained chunk goes to the
// free list for any ring to take. The file is sparse: only chunks that were
// ever needed cost memory.
//
// Invariants:
//
//  1. Only its thread writes a ring's chunks and Head. So the hot path needs
//     no atomic read-modify-write.
//  2. A record is written whole before the one release store of Head that
//     publishes it. So a process killed at any instant leaves no torn record,
//     and every call that returned is there.
//  3. A record never spans chunks, and a chunk's last slot is kept for its link.
//  4. A record that depends on another has the later Time. So merging the
//     rings by Time, up to an instant read before their heads, delivers causes
//     before effects.
//  5. A producer that finds no chunk within the budget waits or drops, and
//     counts each drop. It stops waiting when the heartbeat stops. So the
//     recorder can slow a program, but never hang it.
//  6. The reader trusts nothing in the segment, and does bounded work for each
//     call. So a program that scribbles there loses its own records and no more.
package ringbuf
