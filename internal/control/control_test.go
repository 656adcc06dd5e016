//go:build linux

package control

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"gotrace/record"
)

// answer listens as a recorder that gives every command the same reply.
func answer(t *testing.T, name string, rank int, reply Reply) {
	requests := make(chan Request)
	listener, err := Listen(name, rank, requests)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for request := range requests {
			reply.Events = int64(request.For)
			request.Reply <- reply
		}
	}()
}

func TestEveryRankOfANameIsAskedAndNoOther(t *testing.T) {
	name := fmt.Sprint("control-test-", os.Getpid())
	answer(t, name, 0, Reply{PID: 10})
	answer(t, name, 1, Reply{Error: "rank 1 is out of room"})
	answer(t, name, 2, Reply{PID: 12})
	answer(t, name+"x", record.NoRank, Reply{PID: 99})

	replies, err := Send(name, Request{Command: Start, For: time.Second})
	if len(replies) != 2 || replies[0].PID != 10 || replies[1].PID != 12 || replies[1].Events != 1e9 || fmt.Sprint(err) != "rank 1 is out of room" {
		t.Errorf("%+v, %v", replies, err)
	}
	if names := Names(); !slices.Contains(names, name) || !slices.Contains(names, name+"x") {
		t.Errorf("names: %v", names)
	}
	if _, err := Listen(name, 2, nil); err == nil || !strings.Contains(err.Error(), "running already") {
		t.Errorf("a second listener: %v", err)
	}
	if _, err := Send(name+"y", Request{Command: Status}); err == nil || !strings.Contains(err.Error(), name+"x") {
		t.Errorf("a wrong name does not list the right ones: %v", err)
	}
	if _, err := Send(name+"x", Request{Command: "rewind"}); err == nil || !strings.Contains(err.Error(), `"rewind"`) {
		t.Errorf("a command of a later release: %v", err)
	}
}

func TestNames(t *testing.T) {
	for name, valid := range map[string]bool{
		"llm": true, "a.b-c_9": true, "模型": true, strings.Repeat("a", 64): true,
		"": false, "a/b": false, "a b": false, "a\n": false, strings.Repeat("a", 65): false, strings.Repeat("模", 30): false,
	} {
		if err := CheckName(name); valid != (err == nil) {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestRequestsThatMakeNoSense(t *testing.T) {
	for _, text := range []string{
		``, `{}`, `[]`, `{"command": "stop", "for_ns": 1}`, `{"command": "start", "for_ns": -1}`, `{"command": "status", "output": "/a"}`,
		`{"command": "dump", "output": "` + strings.Repeat("a", 1<<16) + `"}`,
	} {
		if _, err := readRequest(strings.NewReader(text)); err == nil {
			t.Errorf("%.60s was accepted", text)
		}
	}
}

func FuzzReadRequest(f *testing.F) {
	f.Add(`{"command": "start", "for_ns": 5000000000}`)
	f.Add(`{"command": "dump", "output": "/a.pftrace"}`)
	f.Fuzz(func(t *testing.T, text string) {
		request, err := readRequest(strings.NewReader(text))
		if err != nil {
			return
		}
		sent, _ := json.Marshal(request)
		if again, err := readRequest(bytes.NewReader(sent)); again != request && len(sent) < 1<<16 || !slices.Contains(Commands, request.Command) {
			t.Errorf("%q gave %+v, and that gives %+v, %v", text, request, again, err)
		}
	})
}
