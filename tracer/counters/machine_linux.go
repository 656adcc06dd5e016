package counters

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Library is the name by which ROCr loads aqlprofile.
const Library = "libhsa-amd-aqlprofile64.so"

// FindLibrary looks where the loader would for that program, and then under ROCm's roots.
func FindLibrary(program string, roots []string) (string, error) {
	folders := filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))
	if file, err := elf.Open(program); err == nil {
		defer file.Close()
		older, _ := file.DynString(elf.DT_RPATH)
		newer, _ := file.DynString(elf.DT_RUNPATH)
		own := strings.NewReplacer("$ORIGIN", filepath.Dir(program), "${ORIGIN}", filepath.Dir(program))
		folders = append(folders, filepath.SplitList(own.Replace(strings.Join(slices.Concat(older, newer), ":")))...)
	}
	for _, root := range roots {
		folders = append(folders, filepath.Join(root, "lib"), filepath.Join(root, "lib64"))
	}
	cache, _ := os.ReadFile("/etc/ld.so.cache")
	for _, m := range regexp.MustCompile(`(/[^\x00]*)/`+regexp.QuoteMeta(Library)).FindAllSubmatch(cache, -1) {
		folders = append(folders, string(m[1]))
	}
	for _, folder := range folders {
		for _, name := range []string{Library, Library + ".1"} { // a run-time package has only the second
			if info, err := os.Stat(filepath.Join(folder, name)); err == nil && !info.IsDir() {
				return filepath.Abs(filepath.Join(folder, name))
			}
		}
	}
	return "", fmt.Errorf("counters need AMD's %s, which is not in LD_LIBRARY_PATH or under %s; "+
		"install ROCm's package hsa-amd-aqlprofile, or set ROCM_PATH", Library, roots[0])
}

// CheckDriver says why this user may not count, without changing anything.
func CheckDriver() error {
	fd, err := unix.Open("/dev/kfd", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("counters need the GPU driver, and /dev/kfd cannot be opened: %w; try 'gotrace doctor'", err)
	}
	defer unix.Close(fd)
	return checkPermission(func(number uintptr, args *[4]uint32) error {
		const readWrite = 3
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), readWrite<<30|unsafe.Sizeof(*args)<<16|'K'<<8|number, uintptr(unsafe.Pointer(args)))
		return errno
	})
}

// checkPermission unlocks a GPU that does not exist. A driver that can lock GPUs
// for a profiler checks the permission first, and an older one needs none.
func checkPermission(ioctl func(number uintptr, args *[4]uint32) error) error {
	const getVersion, profiler, profilerBefore23 = 0x01, 0x28, 0x86
	var version, unlock [4]uint32
	_ = ioctl(getVersion, &version) // failing which, it is old
	number := uintptr(profilerBefore23)
	if version[0] > 1 || version[1] >= 23 {
		number = profiler
	}
	if errors.Is(ioctl(number, &unlock), unix.EPERM) {
		return errors.New("this driver lets only those with CAP_PERFMON lock a GPU's counters; " +
			"run as root, or give a container --cap-add PERFMON")
	}
	return nil
}

// CheckPower says why a Radeon's counters would read zero: it turns them off to
// save power, unless it is held at one of its profiling levels.
func (g GPU) CheckPower(sysfs string) error {
	path := filepath.Join(sysfs, "bus/pci/devices", g.PCI, "power_dpm_force_performance_level")
	level, err := os.ReadFile(path)
	if err != nil || strings.HasPrefix(string(level), "profile_") || !strings.HasPrefix(g.Arch, "gfx11") && !strings.HasPrefix(g.Arch, "gfx12") {
		return nil
	}
	return fmt.Errorf("%s counts only at a steady power level; as root, write profile_standard to %s, and auto afterwards", g.Arch, path)
}
