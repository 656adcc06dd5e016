# Run by scripts/release.
version: 2
project_name: gotrace

env: [CGO_ENABLED=0]

snapshot:
  version_template: "{{ .Env.GOTRACE_VERSION }}"

before:
  hooks:
    - go run -ldflags "-X gotrace/internal/version.Version={{ .Env.GOTRACE_VERSION }}" ./cmd/gotrace manual build/share

builds:
  - &build
    id: everything
    main: ./cmd/gotrace
    ldflags: -s -w -X gotrace/internal/version.Version={{ .Version }}
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64_v1]
  - <<: *build
    id: reading
    skip: '{{ isEnvSet "GOTRACE_NATIVE_ONLY" }}'
    targets: [linux_arm64_v8.0, darwin_amd64_v1, darwin_arm64_v8.0, windows_amd64_v1]

archives:
  - wrap_in_directory: true
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - README*
      - LICENSE*
      - docs
      - src: build/share
        dst: share

nfpms:
  - ids: [everything]
    formats: [deb, rpm]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The gotrace authors
    license: MIT
    section: devel
    description: |-
      Trace recorder for GPU programs
      Records the calls, kernels and copies of an unmodified program for the
      Perfetto UI, and summarises, explains and compares traces.
    contents:
      - src: build/share/man/man1/*
        dst: /usr/share/man/man1/
      - src: build/share/bash-completion/completions/gotrace
        dst: /usr/share/bash-completion/completions/gotrace
      - src: build/share/fish/vendor_completions.d/gotrace.fish
        dst: /usr/share/fish/vendor_completions.d/gotrace.fish
      - src: build/share/zsh/site-functions/_gotrace
        dst: /usr/share/zsh/site-functions/_gotrace
        packager: rpm
      - src: build/share/zsh/site-functions/_gotrace
        dst: /usr/share/zsh/vendor-completions/_gotrace
        packager: deb
      - src: docs
        dst: /usr/share/doc/gotrace
        type: tree
      - src: LICENSE
        dst: /usr/share/doc/gotrace/copyright

checksum:
  name_template: SHA256SUMS
