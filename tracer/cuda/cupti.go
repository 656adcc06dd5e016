package cuda

import (
	"fmt"

	"gotrace/record"
)

// DriverVersion returns a version as cuDriverGetVersion gives it, in words.
func DriverVersion(v uint64) string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }

// CUPTIVersion returns a version as cuptiGetVersion gives it, in words. It
// counted from 1 until CUDA 13, and has been the toolkit's since.
func CUPTIVersion(v uint64) string {
	switch {
	case v >= 130000:
		return fmt.Sprintf("%d.%d", v/10000, v/100%100)
	case v > 18:
		return fmt.Sprintf("12 (API version %d)", v)
	case v > 12:
		return fmt.Sprintf("11 (API version %d)", v)
	}
	return fmt.Sprintf("10 or older (API version %d)", v)
}

// IsFault reports whether a call's result says that a kernel has failed, which
// ends its context. The runtime and the driver number those errors alike.
func IsFault(result uint64) bool {
	const illegalAddress, timeout, assertion, hardwareStack, launchFailure = 700, 702, 710, 714, 719
	return result == illegalAddress || result == timeout || result == assertion || result >= hardwareStack && result <= launchFailure
}

// A Direction is the name of a copy, and which of its ends are on a GPU.
type Direction struct {
	Name                 string
	FromDevice, ToDevice bool
}

// DirectionOf reads a CUpti_ActivityMemcpyKind. Arrays count as device memory.
func DirectionOf(kind uint32) Direction {
	switch kind {
	case 1, 3:
		return Direction{record.CopyHtoD, false, true}
	case 2, 4:
		return Direction{record.CopyDtoH, true, false}
	case 5, 6, 7, 8:
		return Direction{record.CopyDtoD, true, true}
	case 9:
		return Direction{Name: record.CopyHtoH}
	case 10:
		return Direction{record.CopyPtoP, true, true}
	}
	return Direction{Name: record.CopyUnknown}
}

var memoryKinds = [...]string{"unknown", "pageable", "pinned", "device", "array", "managed", "device variable", "managed variable"}

// MemoryKind names a CUpti_ActivityMemoryKind.
func MemoryKind(kind uint32) string {
	if kind >= uint32(len(memoryKinds)) {
		kind = 0
	}
	return memoryKinds[kind]
}
