# Runs the targets that need real hardware. It is started by hand, on runners of
# the project's own: hosted Macs cannot nest virtual machines.
name: hardware
on: workflow_dispatch
permissions:
  contents: read

jobs:
  mac:
    runs-on: [self-hosted, macOS, ARM64]
    strategy:
      fail-fast: false
      matrix:
        target: [seatbelt, apple, tart, docker, podman]
    env:
      TARGET: ${{ matrix.target }}
      AGENTSPEC_TEST_HARDWARE: "1"
      AGENTSPEC_TEST_MACHINE: ghcr.io/cirruslabs/macos-sequoia-base:latest
      AGENTSPEC_TEST_BUSYBOX: ${{ vars.BUSYBOX_ARM64 }} # the path of a static one for Linux
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make build
      - name: Verify
        run: |
          printf 'image: "host"\noverrides: tart: image: "%s"\n' "$AGENTSPEC_TEST_MACHINE" >"$RUNNER_TEMP/agent.cue"
          bin/agentspec verify -f "$RUNNER_TEMP/agent.cue" --target "$TARGET"
      - name: Conformance
        run: AGENTSPEC_TEST_BIN="$PWD/bin" go test ./test/conformance -timeout 2h -parallel 2 -run TestConformance -target "$TARGET"

  kvm:
    runs-on: [self-hosted, Linux, X64]
    strategy:
      fail-fast: false
      matrix:
        target: [firecracker, kata, qemu]
    env:
      TARGET: ${{ matrix.target }}
      AGENTSPEC_TEST_HARDWARE: "1"
      AGENTSPEC_TEST_KERNEL: ${{ vars.KERNEL }} # the path of Debian's cloud kernel package
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make build
      - name: Verify
        run: |
          printf 'image: "host"\nvm: {kernel: "%s", kvm: true}\n' "$AGENTSPEC_TEST_KERNEL" >"$RUNNER_TEMP/agent.cue"
          bin/agentspec verify -f "$RUNNER_TEMP/agent.cue" --target "$TARGET"
      - name: Conformance
        run: AGENTSPEC_TEST_BIN="$PWD/bin" go test ./test/conformance -timeout 1h -run TestConformance -target "$TARGET"
