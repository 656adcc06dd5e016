package rccl

import (
	"strings"

	"gotrace/record"
)

// A Collective is one operation among the ranks of a communicator.
type Collective struct {
	Name         string // such as "AllReduce"
	Bytes        uint64 // of the count that the call names; 0 if it names none
	Type         string
	Communicator uint64
	Stream       uint64
}

var elementBytes = map[string]uint64{
	"ncclInt8": 1, "ncclUint8": 1, "ncclFp8E4M3": 1, "ncclFp8E5M2": 1,
	"ncclFloat16": 2, "ncclBfloat16": 2,
	"ncclInt32": 4, "ncclUint32": 4, "ncclFloat32": 4,
	"ncclInt64": 8, "ncclUint64": 8, "ncclFloat64": 8,
}

// ReadCollective returns what a call of a function tagged collective asks for.
func ReadCollective(call *record.Event) Collective {
	c := Collective{
		Name:         strings.TrimPrefix(call.Name, "nccl"),
		Type:         call.Arg("datatype").String(),
		Communicator: call.Arg("comm").Uint(),
		Stream:       call.Arg("stream").Uint(),
	}
	for _, arg := range call.Args {
		if strings.HasSuffix(arg.Name, "count") {
			c.Bytes = arg.Value.Uint() * elementBytes[c.Type]
		}
	}
	return c
}
