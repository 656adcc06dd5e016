#include "textflag.h"

// func Ticks() uint64
TEXT ·Ticks(SB), NOSPLIT, $0-8
	LFENCE
	RDTSC
	LFENCE
	SHLQ $32, DX
	ORQ  DX, AX
	MOVQ AX, ret+0(FP)
	RET

// func readTwice(times int)
TEXT ·readTwice(SB), NOSPLIT, $0-8
	MOVQ times+0(FP), CX

loop:
	RDTSC
	RDTSC
	DECQ CX
	JNZ  loop
	RET
