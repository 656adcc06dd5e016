//go:build linux && amd64

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"gotrace/internal/rocmtest"
	"gotrace/internal/testenv"
)

// asUser records with the gotrace at $1 as someone who is not root and has a
// read-only home, while /tmp and /dev/shm allow nothing to be executed.
const asUser = `cat >as-user <<'END'
set -eu
if [ -z "${CONFINED:-}" ]; then
	if [ "$(id -u)" = 0 ]; then
		export CONFINED="setpriv --reuid=65534 --regid=65534 --clear-groups"
		exec unshare --mount sh "$0" "$@"
	fi
	export CONFINED="unshare --map-user=65534"
	exec unshare --map-root-user --mount sh "$0" "$@"
fi
mkdir -p home work
mount -t tmpfs -o ro none home
for folder in /tmp /dev/shm work; do mount -t tmpfs -o noexec none $folder; done
top=$PWD
cd work
exec $CONFINED env -i HOME="$top/home" PATH=/usr/bin:/bin G="$top/$1" sh -ec '
	test "$(id -u)" != 0
	$G --version
	$G record --vgpu --strict ../app 1
	$G summary app-1.pftrace'
END`

// It installs the last commit, not the working tree.
func TestInstall(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, "APP="+example(t, rocmtest.Oldest, "pipeline"),
		"GOTRACE_TOOLS="+testenv.ToolsDir())
	testenv.Tool(t, "goreleaser/bin/goreleaser")
	testenv.Program(t, "rpm")
	w.needNamespaces()
	var err error
	if w.dir, err = os.MkdirTemp("/var/tmp", "gotrace-install-"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(w.dir) })
	w.expect(0, asUser+"\n"+`chmod 755 .; cp "$APP" app; git clone -q "file://$SOURCE" clone`)
	records := func(path, version string) {
		t.Helper()
		w.expect(0, "sh as-user "+path, "^gotrace version "+version, "complete: 13 of 13 launches", "Kernels: 13")
	}

	w.expect(0, `mkdir tools; ln -s "$(cd clone && go env GOROOT)/bin/go" "$(command -v git)" tools
		top=$PWD; cd clone; PATH=$top/tools GOBIN=$top/bin go install ./cmd/gotrace`)
	records("bin/gotrace", `\d`)

	release := "GOFLAGS= GOTRACE_NATIVE_ONLY=1 " // which builds nothing that go install has not
	if rocmtest.Long() {
		release = ""
	}
	w.expect(2, "clone/scripts/release soon", "not a version")
	w.expect(0, release+"clone/scripts/release 9.8.7; cd clone/dist; sha256sum --check SHA256SUMS")
	w.expect(0, `mkdir -p tar deb/var/lib/dpkg rpm
		tar -xf clone/dist/gotrace_9.8.7_linux_amd64.tar.gz -C tar --strip-components 1
		PATH=$PATH:/usr/sbin dpkg --force-not-root --root=deb --log=/dev/null --install clone/dist/gotrace_9.8.7_amd64.deb
		unshare --map-root-user rpm --root "$PWD/rpm" --install clone/dist/gotrace-9.8.7-1.x86_64.rpm`)
	for prefix, binary := range map[string]string{"tar": "gotrace", "deb/usr": "bin/gotrace", "rpm/usr": "bin/gotrace"} {
		records(filepath.Join(prefix, binary), "9.8.7")
		w.expect(0, "cd "+prefix+`/share; zcat man/man1/gotrace-diff.1.gz; ls zsh/*/_gotrace fish/*/gotrace.fish
			. bash-completion/completions/gotrace; complete -p gotrace`, `gotrace 9\.8\.7`, "fail-over", "complete .* gotrace")
	}
	if rocmtest.Long() {
		w.expect(0, "ls clone/dist", `linux_arm64\.tar\.gz`, `darwin_amd64\.tar\.gz`, `darwin_arm64\.tar\.gz`, `windows_amd64\.zip`)
	}
}
