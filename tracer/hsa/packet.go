package hsa

import "encoding/binary"

// A Packet is an AQL packet, as a program wrote it into a queue.
type Packet [64]byte

// PacketKind is what a packet asks of the GPU.
type PacketKind uint8

// The kinds of packet.
const (
	Unknown PacketKind = iota
	Control            // a command for the queue itself, which is not the program's work
	Dispatch
	BarrierAnd
	BarrierOr
	BarrierValue
)

// Packet types, and the formats of the vendor's type.
const (
	typeVendor     = 0
	typeDispatch   = 2
	typeBarrierAnd = 3
	typeBarrierOr  = 5

	formatPM4              = 1
	formatBarrierValue     = 2
	formatExtendedDispatch = 3
	formatInterceptMarker  = 0xfe
)

var le = binary.LittleEndian

// Kind returns what the packet asks for.
func (p *Packet) Kind() PacketKind {
	switch p[0] {
	case typeDispatch:
		return Dispatch
	case typeBarrierAnd:
		return BarrierAnd
	case typeBarrierOr:
		return BarrierOr
	case typeVendor:
		switch p[2] {
		case formatBarrierValue:
			return BarrierValue
		case formatExtendedDispatch:
			return Dispatch
		case formatPM4, formatInterceptMarker:
			return Control
		}
	}
	return Unknown
}

// Ordered reports whether the packet starts only when all before it have ended.
func (p *Packet) Ordered() bool { return p[1]&1 != 0 }

// Signal returns the packet's completion signal, or 0.
func (p *Packet) Signal() uint64 { return le.Uint64(p[56:]) }

// Object returns the address of a dispatch's kernel descriptor.
func (p *Packet) Object() uint64 { return le.Uint64(p[32:]) }

// A Launch is the shape of a dispatch.
type Launch struct {
	Grid, Block  [3]uint32 // in blocks, and in threads
	Scratch, LDS uint32    // bytes per thread, and per block
}

// Launch returns the shape of a dispatch.
func (p *Packet) Launch() Launch {
	l := Launch{Scratch: le.Uint32(p[24:]), LDS: le.Uint32(p[28:])}
	for i := range 3 {
		l.Block[i] = uint32(le.Uint16(p[4+2*i:]))
	}
	if p[0] == typeVendor { // the extended packet counts clusters of blocks
		clusters := [3]uint32{le.Uint32(p[12:]), uint32(le.Uint16(p[16:])), uint32(le.Uint16(p[18:]))}
		for i, n := range clusters {
			l.Grid[i] = n * uint32(p[20+i])
		}
		return l
	}
	for i, block := range l.Block {
		if l.Grid[i] = le.Uint32(p[12+4*i:]); block > 1 && l.Grid[i] > 0 {
			l.Grid[i] = (l.Grid[i]-1)/block + 1
		}
	}
	return l
}

// Awaited returns the signals that a barrier waits for, with zeros for the rest.
func (p *Packet) Awaited() (signals [5]uint64) {
	for i := range signals {
		signals[i] = le.Uint64(p[8+8*i:])
		if p[0] == typeVendor {
			break
		}
	}
	return signals
}

// String returns the name under which a barrier of this kind is shown.
func (k PacketKind) String() string {
	return [...]string{"Unknown packet", "Control packet", "Dispatch", "Barrier AND", "Barrier OR", "Barrier value"}[k]
}
