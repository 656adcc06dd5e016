package jsonstream

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/valyala/fastjson"
)

// FuzzElements checks, against encoding/json, that batching finds the same
// elements wherever a "},{" falls.
func FuzzElements(f *testing.F) {
	f.Add(`{"a":[{"b":1},{"c":2}]}`, uint16(3000))
	f.Add(`{"a":"},{"},{"b":"\\\"},{\\"}`, uint16(3000))
	f.Add(`1,"x",[],null`, uint16(5))
	f.Fuzz(func(t *testing.T, element string, repeat uint16) {
		text := []byte("[" + strings.Repeat(element+" ,\n", int(repeat)%4096) + "{}]")
		var want []json.RawMessage
		if len(element) > 200 || json.Unmarshal(text, &want) != nil {
			return
		}
		got, r := 0, NewReader(iotest.HalfReader(bytes.NewReader(text)))
		err := r.Elements(func(v *fastjson.Value) error {
			if got >= len(want) || v.String() != fastjson.MustParseBytes(want[got]).String() {
				t.Fatalf("element %d is %s", got, v)
			}
			got++
			return nil
		})
		if err != nil || r.End() != nil || got != len(want) {
			t.Fatalf("%d of %d elements: %v", got, len(want), err)
		}
		if r = NewReader(bytes.NewReader(text)); r.Skip() != nil || r.End() != nil {
			t.Fatal("Skip did not end where the value does")
		}
	})
}

func TestFixed(t *testing.T) {
	for text, want := range map[string]int64{
		"1": 1000, "1.5": 1500, "-0.001": -1, "2.0004": 2000, "2.00051": 2001, "1e3": 1e6, "1700000000000001.001": 1700000000000001001,
	} {
		if got, ok := Fixed([]byte(text), 3); got != want || !ok {
			t.Errorf("Fixed(%s) = %d, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "-", ".", "1.2.3", "nan", "1e30", "99999999999999999", "0x10"} {
		if got, ok := Fixed([]byte(text), 3); ok {
			t.Errorf("Fixed(%s) = %d", text, got)
		}
	}
}
