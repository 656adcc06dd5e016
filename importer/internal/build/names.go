package build

import (
	"strings"

	"gotrace/record"
)

// ArgKind holds the recorder's own name for a copy or a fill.
const ArgKind = "kind"

var directions = []struct {
	name      string
	spellings []string
}{
	{record.CopyHtoD, []string{"HtoD", "HtoA", "HostToDevice", "HOST_TO_DEVICE"}},
	{record.CopyDtoH, []string{"DtoH", "AtoH", "DeviceToHost", "DEVICE_TO_HOST"}},
	{record.CopyDtoD, []string{"DtoD", "AtoD", "DtoA", "AtoA", "DeviceToDevice", "DEVICE_TO_DEVICE"}},
	{record.CopyHtoH, []string{"HtoH", "HostToHost", "HOST_TO_HOST"}},
	{record.CopyPtoP, []string{"PtoP"}},
}

// CopyName returns the model's name for a copy, from any tool's.
func CopyName(name string) string {
	for _, d := range directions {
		for _, spelling := range d.spellings {
			if strings.Contains(name, spelling) {
				return d.name
			}
		}
	}
	return record.CopyUnknown
}

// CallCategory returns the API that a function belongs to by its name, or Other.
func CallCategory(function string) record.Category {
	name := strings.TrimPrefix(function, "__")
	has := func(prefix string) bool {
		rest, ok := strings.CutPrefix(name, prefix)
		return ok && rest != "" && rest[0] >= 'A' && rest[0] <= 'Z'
	}
	switch {
	case has("hip"):
		return record.HIP
	case strings.HasPrefix(name, "hsa_"):
		return record.HSA
	case has("cuda"), has("cu"):
		return record.CUDA
	case has("nccl"), has("rccl"):
		return record.RCCL
	}
	return record.Other
}

// Operation classifies GPU work by the HIP runtime's name for its kind of
// command, such as "CopyHostToDevice". For a kernel the name is empty.
func Operation(kind string) (category record.Category, name string) {
	switch kind {
	case "FillBuffer", "FillImage", "SvmFillMemory":
		return record.Fill, record.FillName
	case "Marker", "InternalMarker", "Barrier", "<barrier packet>", "StreamWait":
		return record.Barrier, kind
	case "CopyDeviceToHost", "CopyHostToDevice", "CopyDeviceToDevice", "CopyHostToHost",
		"CopyDeviceToHost2D", "CopyHostToDevice2D", "CopyDeviceToDevice2D",
		"CopyImage", "CopyImageToBuffer", "CopyBufferToImage", "SvmMemcpy",
		"hcMemcpyHostToDevice", "hcMemcpyDeviceToHost", "hcMemcpyDeviceToDevice":
		return record.Copy, CopyName(kind)
	}
	return record.Kernel, ""
}

// A Row is one record of a table, whose columns are named in lower case. An
// absent or empty cell reads as "" or 0.
type Row interface {
	Has(column string) bool
	Text(column string) string
	Int(column string) int64
}

// Ints adds to the Event each of a row's columns that is present. The names
// come in pairs: the argument, then the column.
func (b *Builder) Ints(row Row, pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		if row.Has(pairs[i+1]) {
			b.Int(pairs[i], row.Int(pairs[i+1]))
		}
	}
}
