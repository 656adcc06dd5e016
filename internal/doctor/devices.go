//go:build linux && amd64

package doctor

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"gotrace/internal/report"
)

func canReadAndWrite(path string) bool { return unix.Access(path, unix.R_OK|unix.W_OK) == nil }

func (m machine) exists(name string) bool {
	_, err := os.Stat(m.path(name))
	return err == nil
}

// access says what keeps this user from a device that exists, and the remedy.
func (m machine) access(device string) (finding, remedy string) {
	info, err := os.Stat(m.path(device))
	if err != nil || m.canUse(m.path(device)) {
		return "", ""
	}
	finding = "this user may not open " + device
	gid := strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Gid))
	if info.Mode()&0o060 != 0o060 {
		return finding, fmt.Sprintf("as root: chgrp render %s && chmod g+rw %[1]s, and join that group", device)
	}
	group, err := user.LookupGroupId(gid)
	if err != nil { // a group of the host, seen from a container
		return finding, "start the container with --group-add " + gid
	}
	return finding, fmt.Sprintf("sudo usermod -aG %s $USER, and log in again", group.Name)
}

const kfdNodes = "/sys/class/kfd/kfd/topology/nodes"

func (m machine) amdDevices() []report.Check {
	const s = subject("driver")
	switch {
	case m.exists("/dev/kfd"):
	case m.exists(kfdNodes):
		return []report.Check{s.is(report.Fail, "the driver is loaded, but /dev/kfd is missing",
			"start the container with --device /dev/kfd --device /dev/dri")}
	default:
		return []report.Check{s.is(report.Absent, "there is no /dev/kfd",
			"with an AMD GPU: sudo modprobe amdgpu; without one: gotrace record --vgpu")}
	}
	checks := []report.Check{s.ok("%s", strings.TrimSpace("amdgpu "+m.text("/sys/module/amdgpu/version"))+"; /dev/kfd can be opened")}
	if finding, remedy := m.access("/dev/kfd"); finding != "" {
		checks[0] = s.is(report.Fail, finding, remedy)
	}
	gpus := m.amdGPUs()
	if !slices.ContainsFunc(gpus, func(c report.Check) bool { return c.Verdict != report.Absent }) {
		gpus = append(gpus, subject("GPU").is(report.Fail, "the driver offers none that can be used",
			"in a container, add --device /dev/dri; otherwise see 'sudo dmesg | grep -i kfd'"))
	}
	return append(checks, gpus...)
}

// amdGPUs checks each GPU in the driver's topology, which lists the CPUs too.
func (m machine) amdGPUs() (checks []report.Check) {
	nodes, _ := os.ReadDir(m.path(kfdNodes))
	slices.SortStableFunc(nodes, func(a, b os.DirEntry) int { return cmp.Compare(len(a.Name()), len(b.Name())) })
	for _, node := range nodes {
		properties := m.text(filepath.Join(kfdNodes, node.Name(), "properties"))
		number := func(name string) int {
			n, _ := strconv.Atoi(valueIn(properties, name+" "))
			return n
		}
		if number("simd_count") == 0 {
			continue
		}
		s, target := subject(fmt.Sprint("GPU ", len(checks))), number("gfx_target_version")
		model := fmt.Sprintf("gfx%d%x%x, %d compute units", target/10000, target/100%100, target%100,
			number("simd_count")/max(number("simd_per_cu"), 1))
		device := fmt.Sprint("/dev/dri/renderD", number("drm_render_minor"))
		switch finding, remedy := m.access(device); {
		case !m.exists(device):
			checks = append(checks, s.is(report.Absent, model+"; there is no "+device, "start the container with --device "+device))
		case finding != "":
			checks = append(checks, s.is(report.Fail, model+"; "+finding, remedy))
		default:
			checks = append(checks, s.ok("%s", model))
		}
	}
	return checks
}

func (m machine) nvidia() []report.Check {
	const driver, cupti = subject("driver"), subject("CUPTI")
	const device = "/dev/nvidiactl"
	if !m.exists(device) && !m.exists("/dev/dxg") { // the latter under WSL
		return []report.Check{driver.is(report.Absent, "there is no "+device, "")}
	}
	var checks []report.Check
	switch finding, remedy := m.access(device); {
	case finding != "":
		checks = append(checks, driver.is(report.Fail, finding, remedy))
	case len(m.find("libcuda.so.1")) == 0:
		checks = append(checks, driver.is(report.Fail, "libcuda.so.1 is missing",
			"install the driver's libraries, or start the container with --gpus all"))
	default:
		checks = append(checks, driver.ok("%v", m.find("libcuda.so.1")[0]))
	}
	found := m.find("libcupti.so.1[23]")
	if chosen := m.getenv("GOTRACE_CUPTI"); chosen != "" && m.exists(chosen) {
		found = []library{library(chosen)}
	} else if chosen != "" {
		return append(checks, cupti.is(report.Fail, "GOTRACE_CUPTI names "+chosen+", which is not there", "correct or unset it"))
	}
	if len(found) == 0 {
		checks = append(checks, cupti.is(report.Warn, "release 12 or 13 is not in the usual places; CUDA is traced only if the program brings its own",
			"install the CUDA toolkit's CUPTI, or set GOTRACE_CUPTI to the path of a libcupti"))
	}
	for _, l := range found {
		checks = append(checks, cupti.ok("%v", l))
	}
	return checks
}
