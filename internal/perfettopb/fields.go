// Package perfettopb holds what the writer and the reader of Perfetto traces
// share: generated types for the rare messages, and field numbers for those
// that are encoded and decoded by hand because there is one for every event.
package perfettopb

//go:generate sh -c "protoc --plugin=protoc-gen-go=$DOLLAR(go tool -n protoc-gen-go) --go_out=. --go_opt=paths=source_relative trace.proto"

import (
	"math/bits"

	"gotrace/record"
)

// Magic and Version open every trace that gotrace writes. Version rises only
// when an older reader would misread a newer file.
const (
	Magic   = "gotrace"
	Version = 1
)

// Notice follows the first process's name until the first zstd chunk renames it.
const Notice = " (this trace needs Perfetto v58+, or: gotrace convert --compress deflate)"

// Field numbers, as in trace.proto.
const (
	TracePacketField = 1

	PacketFtrace        = 1
	PacketClockSnapshot = 6
	PacketTimestamp     = 8
	PacketSequence      = 10
	PacketTrackEvent    = 11
	PacketInterned      = 12
	PacketFlags         = 13
	PacketStats         = 35
	PacketStateCleared  = 41
	PacketDeflate       = 50
	PacketClock         = 58
	PacketDefaults      = 59
	PacketDescriptor    = 60
	PacketSample        = 66
	PacketZstd          = 133
	PacketHidden        = 2045
	PacketControl       = 2046
	PacketDetail        = 2047

	EventCategoryID = 3
	EventAnnotation = 4
	EventType       = 9
	EventNameID     = 10
	EventTrack      = 11
	EventCategory   = 22
	EventName       = 23
	EventInt        = 30
	EventDouble     = 44
	EventFlow       = 47
	EventFlowEnd    = 48

	AnnotationNameID   = 1
	AnnotationBool     = 2
	AnnotationUint     = 3
	AnnotationInt      = 4
	AnnotationDouble   = 5
	AnnotationString   = 6
	AnnotationPointer  = 7
	AnnotationJSON     = 9
	AnnotationName     = 10
	AnnotationDict     = 11
	AnnotationArray    = 12
	AnnotationStringID = 17

	InternedCategories = 1
	InternedNames      = 2
	InternedArgNames   = 3
	InternedFunctions  = 5
	InternedPaths      = 17
	InternedStrings    = 29

	TextID    = 1
	TextShown = 2
	TextExact = 2047

	BundleCPU   = 1
	BundleEvent = 2

	FtraceTimestamp = 1
	FtraceThread    = 2
	FtraceSwitch    = 4
	FtraceWaking    = 20

	SwitchPrevName     = 1
	SwitchPrevThread   = 2
	SwitchPrevPriority = 3
	SwitchPrevState    = 4
	SwitchNextName     = 5
	SwitchNextThread   = 6
	SwitchNextPriority = 7

	WakingName   = 1
	WakingThread = 2
	WakingCPU    = 5

	SampleCPU     = 1
	SampleProcess = 2
	SampleThread  = 3
	SampleStack   = 4
	SampleMode    = 5

	DetailTrack       = 1
	DetailFlags       = 2
	DetailStart       = 3
	DetailEnd         = 4
	DetailRawStart    = 5
	DetailRawEnd      = 6
	DetailCorrelation = 7
	DetailCaused      = 8
	DetailOrdinal     = 9
)

// Values of Perfetto's enums.
const (
	TypeBegin   = 1
	TypeEnd     = 2
	TypeInstant = 3
	TypeCounter = 4

	StateCleared = 1
	StateNeeded  = 2

	ClockRealtime = 1
	ClockBoottime = 6
	// Clocks from ClockSequence to 127 belong to one sequence.
	ClockSequence = 64

	UnitNanoseconds = 1
	UnitCount       = 2
	UnitBytes       = 3

	OrderExplicit = 3

	ModeKernel = 1
	ModeUser   = 2

	// These are Linux's.
	TaskRunnable = 0
	TaskSleeping = 1
	TaskBlocked  = 2
	TaskStopped  = 4
	TaskDead     = 16
)

// A flow id holds a correlation id below MaxCorrelation and an ordinal below
// MaxOrdinal exactly.
const (
	correlationBits = 44
	MaxCorrelation  = 1 << correlationBits
	MaxOrdinal      = 1 << (64 - correlationBits)
)

// FlowID returns the id of the arrow from a call to one of its operations.
// The bytes are reversed so that the one which changes from launch to launch
// is stored last, where it does not split what the compressor can match.
func FlowID(id record.CorrelationID, ordinal uint32) uint64 {
	v := uint64(id)
	if v >= MaxCorrelation {
		v *= 0x9e3779b97f4a7c15 // spread the high bits, which the ordinal would cancel
		v ^= v >> 32
	}
	return bits.ReverseBytes64(v ^ uint64(ordinal)<<correlationBits)
}

// SplitFlowID is the inverse of FlowID within MaxCorrelation and MaxOrdinal.
func SplitFlowID(flow uint64) (record.CorrelationID, uint32) {
	v := bits.ReverseBytes64(flow)
	return record.CorrelationID(v % MaxCorrelation), uint32(v >> correlationBits)
}
