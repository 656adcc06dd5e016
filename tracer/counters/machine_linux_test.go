package counters

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestPermissionIsAskedOfEachDriverInItsOwnWay(t *testing.T) {
	for _, c := range []struct {
		minor   uint32
		number  uintptr
		answer  unix.Errno
		refused bool
	}{{14, 0x86, unix.ENOTTY, false}, {18, 0x86, unix.EPERM, true}, {23, 0x28, unix.EPERM, true}, {23, 0x28, unix.EINVAL, false}} {
		err := checkPermission(func(number uintptr, args *[4]uint32) error {
			if number == 1 {
				args[0], args[1] = 1, c.minor
				return nil
			} else if number != c.number || *args != [4]uint32{} {
				t.Errorf("version 1.%d got call %#x with %v", c.minor, number, args)
			}
			return c.answer
		})
		if c.refused != (err != nil) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestARadeonMustBeAtAProfilingLevel(t *testing.T) {
	sysfs := t.TempDir()
	folder := filepath.Join(sysfs, "bus/pci/devices/0000:03:00.0")
	for _, c := range []struct {
		arch, level string
		refused     bool
	}{{"gfx1100", "auto\n", true}, {"gfx1100", "profile_standard\n", false}, {"gfx90a", "auto\n", false}} {
		if os.MkdirAll(folder, 0o755) != nil || os.WriteFile(filepath.Join(folder, "power_dpm_force_performance_level"), []byte(c.level), 0o600) != nil {
			t.Fatal("cannot write in", folder)
		}
		if err := (GPU{Arch: c.arch, PCI: "0000:03:00.0"}).CheckPower(sysfs); c.refused != (err != nil) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
