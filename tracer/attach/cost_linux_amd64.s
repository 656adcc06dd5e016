#include "textflag.h"

// Two empty functions. The kernel emulates the first instruction of one, and steps that of the other.
TEXT emulated<>(SB), NOSPLIT|NOFRAME, $0
	BYTE $0x53 // push %rbx
	BYTE $0x5b // pop %rbx
	RET

TEXT stepped<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ AX, DX
	RET

// func emptyFunctions() (emulated, stepped uint64)
TEXT ·emptyFunctions(SB), NOSPLIT, $0-16
	LEAQ emulated<>(SB), AX
	MOVQ AX, emulated+0(FP)
	LEAQ stepped<>(SB), AX
	MOVQ AX, stepped+8(FP)
	RET

// func callRepeatedly(function uint64, times int)
TEXT ·callRepeatedly(SB), NOSPLIT, $8-16
	MOVQ function+0(FP), AX
	MOVQ times+8(FP), BX

again:
	CALL AX
	DECQ BX
	JNZ  again
	RET
