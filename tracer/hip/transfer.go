package hip

import (
	"regexp"
	"strings"

	"gotrace/internal/api"
	"gotrace/record"
)

// Side is what a call says of where one end of a copy is.
type Side uint8

// The sides.
const (
	Unstated Side = iota
	Host
	Device
)

// An End is one end of a copy.
type End struct {
	Address uint64 // 0 for a symbol or an array
	Side    Side
}

// A Transfer is the copy or fill that a call asked for.
type Transfer struct {
	Bytes          uint64
	Sized          bool // whether the call's arguments tell Bytes
	Source, Target End
}

var (
	sidesInName = regexp.MustCompile(`Memcpy([HDA])to([HDA])`)
	sidesInKind = map[string][2]Side{
		"hipMemcpyHostToHost":         {Host, Host},
		"hipMemcpyHostToDevice":       {Host, Device},
		"hipMemcpyDeviceToHost":       {Device, Host},
		"hipMemcpyDeviceToDevice":     {Device, Device},
		"hipMemcpyDeviceToDeviceNoCU": {Device, Device},
	}
	sideOfLetter = map[string]Side{"H": Host, "D": Device, "A": Device}
)

// A TransferReader reads the Transfer from the arguments of one function.
type TransferReader struct {
	factors []string
	sides   [2]Side
}

// NewTransferReader prepares for a function that is tagged copy or fill, or
// that adds such a node to a graph.
func NewTransferReader(f *api.Func) *TransferReader {
	r := &TransferReader{}
	if f.Has("bytes") {
		r.factors = strings.Split(f.Tags["bytes"], "*")
	}
	switch letters := sidesInName.FindStringSubmatch(f.Name); {
	case letters != nil:
		r.sides = [2]Side{sideOfLetter[letters[1]], sideOfLetter[letters[2]]}
	case strings.Contains(f.Name, "Peer"):
		r.sides = [2]Side{Device, Device}
	case strings.Contains(f.Name, "FromSymbol"), strings.Contains(f.Name, "FromArray"):
		r.sides[0] = Device
	case strings.Contains(f.Name, "ToSymbol"), strings.Contains(f.Name, "ToArray"):
		r.sides[1] = Device
	}
	return r
}

// Read returns the transfer of a call.
func (r *TransferReader) Read(call *record.Event) Transfer {
	t := Transfer{Bytes: 1, Sized: r.factors != nil, Source: End{Side: r.sides[0]}, Target: End{Side: r.sides[1]}}
	for _, factor := range r.factors {
		if factor[0] <= '9' {
			t.Bytes *= uint64(factor[0] - '0')
			continue
		}
		value := call.Arg(factor)
		t.Bytes *= value.Uint()
		t.Sized = t.Sized && value.Type() != record.TypeNone
	}
	if !t.Sized {
		t.Bytes = 0
	}
	for _, arg := range call.Args {
		name := arg.Name[strings.IndexByte(arg.Name, '.')+1:]
		if name == "kind" {
			if sides, ok := sidesInKind[arg.Value.String()]; ok {
				t.Source.Side, t.Target.Side = sides[0], sides[1]
			}
		}
		if arg.Value.Type() != record.TypePointer || arg.Value.Uint() == 0 {
			continue
		}
		switch name {
		case "src", "srcHost", "srcDevice", "srcPtr.ptr":
			t.Source.Address = arg.Value.Uint()
		case "dst", "dest", "dstHost", "dstDevice", "dstPtr.ptr":
			t.Target.Address = arg.Value.Uint()
		}
	}
	return t
}
