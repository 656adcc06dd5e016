package record

import (
	"fmt"
	"math"
	"strconv"
)

// An Arg is one named detail of an event. Members of a struct parameter have
// dotted names, such as "attributes.type".
type Arg struct {
	Name  string
	Value Value
}

// Names of the arguments that mean the same in every trace. A call's other
// arguments carry the names of its parameters.
const (
	ArgResult = "result" // calls: what was returned, by name where it has one

	ArgDevice     = "device"      // GPU work and Memory instants: the device's index
	ArgStream     = "stream"      // GPU work: the stream's number
	ArgQueue      = "queue"       // GPU work: the hardware queue's number
	ArgGraph      = "graph"       // GPU work of a graph launch: the graph's number
	ArgNode       = "node"        // the same: the node's number within the graph
	ArgCapturedIn = "captured_in" // the same: the ranges open at its capture, joined by "/"
	ArgPosition   = "position"    // unfinished GPU work: how much unfinished work is ahead in its queue

	ArgSymbol    = "symbol"    // kernels: the mangled name
	ArgGrid      = "grid"      // kernels: in blocks
	ArgBlock     = "block"     // kernels: in threads
	ArgVGPRs     = "vgprs"     // kernels: vector registers per thread
	ArgAGPRs     = "agprs"     // kernels: accumulation registers per thread
	ArgSGPRs     = "sgprs"     // kernels: scalar registers per wave
	ArgLDS       = "lds"       // kernels: bytes of local (shared) memory per block
	ArgScratch   = "scratch"   // kernels: bytes of scratch per thread
	ArgKernarg   = "kernarg"   // kernels: bytes of arguments
	ArgWavefront = "wavefront" // kernels: threads per wave
	ArgOccupancy = "occupancy" // kernels: theoretical waves per SIMD

	ArgOccupancyLimit = "occupancy_limit" // kernels: what keeps the occupancy from being higher
	ArgCounterPrefix  = "counter."        // kernels: with a hardware counter's name after it, that counter's value

	ArgBytes     = "bytes"          // copies, fills, collectives and Memory instants
	ArgBandwidth = "bandwidth_gbps" // copies and fills: gigabytes a second
	ArgSource    = "src_device"     // copies: a device's index, absent for the host
	ArgTarget    = "dst_device"     // copies: likewise
	ArgPageable  = "pageable"       // copies: true if the host's memory is not pinned

	ArgAddress = "address" // Memory instants
	ArgPool    = "pool"    // Memory instants: the kind of memory

	ArgCollective   = "collective"   // a collective's kernel: the operation
	ArgCommunicator = "communicator" // the same: the group that takes part
)

// Names of the events that mean the same in every trace.
const (
	CopyHtoD    = "Copy HtoD"
	CopyDtoH    = "Copy DtoH"
	CopyDtoD    = "Copy DtoD"
	CopyPtoP    = "Copy PtoP" // between two devices
	CopyHtoH    = "Copy HtoH"
	CopyUnknown = "Copy"
	FillName    = "Fill"
	AllocName   = "Allocate" // a Memory instant
	FreeName    = "Free"     // a Memory instant
)

// Type is the type of a Value.
type Type uint8

// The types of Value. The zero Value has TypeNone.
const (
	TypeNone Type = iota
	TypeInt
	TypeUint
	TypeFloat
	TypeBool
	TypePointer
	TypeString
	TypeDim3
)

// A Value is a number, a text or three dimensions. Making one never
// allocates, and values are comparable with ==.
type Value struct {
	text string
	bits uint64
	z    uint32
	typ  Type
}

// Int returns a signed integer.
func Int(v int64) Value { return Value{typ: TypeInt, bits: uint64(v)} }

// Uint returns an unsigned integer.
func Uint(v uint64) Value { return Value{typ: TypeUint, bits: v} }

// Float returns a floating-point number.
func Float(v float64) Value { return Value{typ: TypeFloat, bits: math.Float64bits(v)} }

// Pointer returns an address or a handle, which is shown in hexadecimal.
func Pointer(v uint64) Value { return Value{typ: TypePointer, bits: v} }

// String returns a text.
func String(v string) Value { return Value{typ: TypeString, text: v} }

// Dim3 returns the three dimensions of a grid or a block.
func Dim3(x, y, z uint32) Value { return Value{typ: TypeDim3, bits: uint64(x) | uint64(y)<<32, z: z} }

// Bool returns a truth value.
func Bool(v bool) Value {
	if v {
		return Value{typ: TypeBool, bits: 1}
	}
	return Value{typ: TypeBool}
}

// Type returns the value's type.
func (v Value) Type() Type { return v.typ }

// Uint returns a number or pointer as an unsigned integer, and 0 for the rest.
func (v Value) Uint() uint64 {
	switch v.typ {
	case TypeFloat:
		return uint64(int64(math.Float64frombits(v.bits)))
	case TypeDim3:
		return 0
	}
	return v.bits
}

// Int returns a number or pointer as a signed integer, and 0 for the rest.
func (v Value) Int() int64 { return int64(v.Uint()) }

// Bool reports whether the value is true or a number other than zero.
func (v Value) Bool() bool { return v.Float() != 0 }

// Float returns a number as a float64, and 0 for the rest.
func (v Value) Float() float64 {
	switch v.typ {
	case TypeFloat:
		return math.Float64frombits(v.bits)
	case TypeInt:
		return float64(v.Int())
	}
	return float64(v.Uint())
}

// Dim3 returns the dimensions, or zeros for a value of another type.
func (v Value) Dim3() (x, y, z uint32) {
	if v.typ != TypeDim3 {
		return 0, 0, 0
	}
	return uint32(v.bits), uint32(v.bits >> 32), v.z
}

// String returns a text as it is and any other value as people read it:
// dimensions as "x,y,z", pointers in hexadecimal, the zero Value as "".
func (v Value) String() string {
	switch v.typ {
	case TypeInt:
		return strconv.FormatInt(v.Int(), 10)
	case TypeUint:
		return strconv.FormatUint(v.bits, 10)
	case TypeFloat:
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case TypeBool:
		return strconv.FormatBool(v.bits != 0)
	case TypePointer:
		return "0x" + strconv.FormatUint(v.bits, 16)
	case TypeDim3:
		x, y, z := v.Dim3()
		return fmt.Sprintf("%d,%d,%d", x, y, z)
	}
	return v.text
}
