//go:build linux && amd64

// Package bpf loads eBPF programs and reads their rings, and says what is
// missing when the machine does not allow that. Its include folder has what the
// programs share.
package bpf

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

// An Unavailable says why eBPF cannot be used here, and what would change that.
type Unavailable struct{ Cause, Remedy string }

func (u *Unavailable) Error() string { return u.Cause + "; " + u.Remedy }

// A Release is a version of Linux.
type Release struct{ Major, Minor, Patch uint32 }

// Before reports whether r is older than s.
func (r Release) Before(s Release) bool { return r.code() < s.code() }

func (r Release) code() uint32 { return r.Major<<16 | r.Minor<<8 | min(r.Patch, 255) }

func (r Release) String() string { return fmt.Sprintf("%d.%d", r.Major, r.Minor) }

// Running returns the release of the running kernel.
func Running() (r Release) {
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d.%d", &r.Major, &r.Minor, &r.Patch) // what it lacks stays 0
	}
	return r
}

// missingPrivileges returns those of the two that this process lacks.
func missingPrivileges() (names []string) {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return nil // loading will tell
	}
	has := func(c int) bool { return sets[c/32].Effective&(1<<(c%32)) != 0 }
	if !has(unix.CAP_SYS_ADMIN) && !has(unix.CAP_BPF) {
		names = append(names, "CAP_BPF")
	}
	if !has(unix.CAP_SYS_ADMIN) && !has(unix.CAP_PERFMON) {
		names = append(names, "CAP_PERFMON")
	}
	return names
}

const inContainer = "start the container with --cap-add BPF --cap-add PERFMON"

// Load loads a collection into objects. It first worked on the given release.
func Load(spec *ebpf.CollectionSpec, objects any, since Release) error {
	if missing := missingPrivileges(); len(missing) > 0 {
		self, err := os.Executable()
		if err != nil {
			self = "$(command -v gotrace)"
		} else if strings.ContainsAny(self, " \t\n\"'\\$`&|;<>()*?[#") {
			self = "'" + strings.ReplaceAll(self, "'", `'\''`) + "'"
		}
		return &Unavailable{
			"eBPF needs " + strings.Join(missing, " and ") + ", which this process lacks",
			"run 'sudo setcap cap_bpf,cap_perfmon+ep " + self + "' once, or " + inContainer,
		}
	}
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		return &Unavailable{"the kernel does not describe its types in /sys/kernel/btf/vmlinux", "use one built with CONFIG_DEBUG_INFO_BTF=y"}
	}
	for _, program := range spec.Programs {
		// The library would look in /proc/self/mem, which setcap closes to us.
		program.KernelVersion = Running().code()
	}
	return Explain(spec.LoadAndAssign(objects, nil), since)
}

// Explain turns the kernel's refusal of something that first worked on the
// given release into an Unavailable.
func Explain(err error, since Release) error {
	if err == nil {
		return nil
	}
	_, rejected := errors.AsType[*ebpf.VerifierError](err)
	switch running := Running(); {
	case errors.Is(err, os.ErrPermission) && !rejected:
		return &Unavailable{
			"the kernel refuses in spite of this process's privileges, as it does in a user namespace, under a seccomp filter and in lockdown",
			"run gotrace on the host, or as root there " + inContainer,
		}
	case running.Before(since): // asked last, since distributions add features to old releases
		return &Unavailable{fmt.Sprintf("this needs Linux %v, and the kernel is %v", since, running), "use a newer kernel"}
	}
	return &Unavailable{"the kernel does not accept gotrace's eBPF: " + err.Error(),
		"check that it was built with CONFIG_BPF_EVENTS and CONFIG_UPROBE_EVENTS, and if so report this"}
}

// A Ring is the reading end of a ring-buffer map, for polling.
type Ring struct {
	*ringbuf.Reader
	record ringbuf.Record
}

// NewRing opens a ring.
func NewRing(m *ebpf.Map) (*Ring, error) {
	reader, err := ringbuf.NewReader(m)
	if err != nil {
		return nil, err
	}
	reader.SetDeadline(time.Unix(1, 0))
	return &Ring{Reader: reader}, nil
}

// Drain passes on the records that are there now, and returns their number.
// The bytes are valid during the call.
func (r *Ring) Drain(each func([]byte)) (n int) {
	for left := r.AvailableBytes(); left > 0; {
		// An expired deadline is reported after the records that it found, so it may be stale.
		if err := r.ReadInto(&r.record); err == nil {
			left -= unix.BPF_RINGBUF_HDR_SZ + (len(r.record.RawSample)+7)&^7
			each(r.record.RawSample)
			n++
		} else if !errors.Is(err, os.ErrDeadlineExceeded) || r.AvailableBytes() == 0 {
			break
		}
	}
	return n
}

// Count returns the value of a program's counter.
func Count(v *ebpf.Variable) (n int64) {
	_ = v.Get(&n) // it fails only for a variable of another size
	return n
}

// Name returns a thread's name as the programs store it.
func Name(name [16]int8) string {
	var b [16]byte
	for i, c := range name {
		b[i] = byte(c)
	}
	return unix.ByteSliceToString(b[:])
}
