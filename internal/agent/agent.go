//go:build linux && amd64

// Package agent holds the C libraries that gotrace preloads into programs, and
// puts them where a loader can find them. The agent's core is in csrc, and its
// hooks in the tracer packages. scripts/build-libraries builds lib from them.
package agent

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// As variables they need no copying, which would be a fifth of the time to start.
var (
	//go:embed lib/libgotrace.so
	agent []byte
	//go:embed lib/libgotrace-rccl.so
	withRCCL []byte
	//go:embed lib/libvgpu.so
	softwareGPU []byte
	//go:embed lib/empty32.so
	empty32 []byte
)

// The embedded libraries.
const (
	Agent       = "libgotrace.so"
	WithRCCL    = "libgotrace-rccl.so" // the agent, with RCCL's functions too
	SoftwareGPU = "libvgpu.so"
)

// The loader replaces $PLATFORM in a path by one of these. That gives a 32-bit
// program an empty library in place of one that it would complain about, and
// a musl program, whose loader does not replace it, none at all.
var (
	platforms64 = []string{"x86_64", "haswell", "xeon_phi"}
	platforms32 = []string{"i386", "i486", "i586", "i686"}
)

// An Installer unpacks libraries into the first folder that will do.
type Installer struct {
	folders []string
	scratch string
	memory  []*os.File
}

// NewInstaller prefers folders that outlast the recording, because a child
// that starts after it still preloads the libraries. Failing those, they stay
// in memory, with links to them in scratch.
func NewInstaller(scratch string) *Installer {
	in := &Installer{scratch: scratch}
	if cache, err := os.UserCacheDir(); err == nil {
		in.folders = append(in.folders, filepath.Join(cache, "gotrace"))
	}
	for _, shared := range []string{os.Getenv("XDG_RUNTIME_DIR"), os.TempDir(), "/var/tmp", "/dev/shm"} {
		if shared != "" {
			in.folders = append(in.folders, filepath.Join(shared, fmt.Sprint("gotrace-", os.Geteuid())))
		}
	}
	return in
}

// Preloadable reports whether LD_PRELOAD can name a file under that path.
func Preloadable(path string) bool {
	return filepath.IsAbs(path) && !strings.ContainsAny(path, " :;$\t\n\"\\")
}

// Install makes a library available, and returns its entry for LD_PRELOAD.
func (in *Installer) Install(name string) (string, error) {
	library := map[string][]byte{Agent: agent, WithRCCL: withRCCL, SoftwareGPU: softwareGPU}[name]
	// The checksum only tells builds apart; a file that is there is compared in full.
	version := fmt.Sprintf("%s-%08x", strings.TrimSuffix(name, ".so"), crc32.ChecksumIEEE(library))
	for _, folder := range in.folders {
		if Preloadable(folder) && ownFolder(folder) == nil && canExecuteIn(folder) {
			if entry, err := layOut(filepath.Join(folder, version), name, library, writeFile); err == nil {
				return entry, nil
			}
		}
	}
	entry, err := layOut(filepath.Join(in.scratch, version), name, library, in.linkToMemory)
	if err != nil {
		return "", fmt.Errorf("cannot unpack %s: %w; set XDG_CACHE_HOME to a writable folder that allows programs", name, err)
	}
	return entry, nil
}

// Close frees the libraries that stayed in memory.
func (in *Installer) Close() {
	for _, file := range in.memory {
		file.Close()
	}
}

// ownFolder makes a folder, and checks that no other user can change what is in it.
func ownFolder(path string) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode()&0o022 != 0 {
		return errors.New("another user can write there")
	}
	return nil
}

func canExecuteIn(folder string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(folder, &fs) == nil && fs.Flags&unix.ST_NOEXEC == 0
}

func layOut(dir, name string, library []byte, put func(path string, data []byte) error) (string, error) {
	for _, kind := range []struct {
		platforms []string
		data      []byte
	}{{platforms64, library}, {platforms32, empty32}} {
		if err := os.MkdirAll(filepath.Join(dir, kind.platforms[0]), 0o755); err != nil {
			return "", err
		}
		if err := put(filepath.Join(dir, kind.platforms[0], name), kind.data); err != nil {
			return "", err
		}
		for _, alias := range kind.platforms[1:] {
			if err := os.Symlink(kind.platforms[0], filepath.Join(dir, alias)); err != nil && !errors.Is(err, os.ErrExist) {
				return "", err
			}
		}
	}
	return filepath.Join(dir, "$PLATFORM", name), nil
}

func holds(path string, data []byte) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	for part := make([]byte, 32<<10); ; {
		n, err := file.Read(part)
		if n == 0 || !bytes.HasPrefix(data, part[:n]) {
			return err == io.EOF && len(data) == 0
		}
		data = data[n:]
	}
}

// writeFile replaces a file in one step, since other recordings may be loading it.
func writeFile(path string, data []byte) error {
	if holds(path, data) {
		return nil
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".unpacking-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err = errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (in *Installer) linkToMemory(path string, data []byte) error {
	fd, err := unix.MemfdCreate(filepath.Base(path), unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), path)
	in.memory = append(in.memory, file)
	if _, err := file.Write(data); err != nil {
		return err
	}
	return os.Symlink(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd), path)
}
