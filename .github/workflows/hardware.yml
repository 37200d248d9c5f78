# Runs the targets on real systems, and keeps what each says. GitHub's own runners need no set-up. Their Macs cannot
# nest virtual machines, so apple, tart and the Mac's engines take a runner of the project's own, and are started by hand.
name: hardware
on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      own-runners:
        description: Also use the project's own Mac and KVM runners
        type: boolean
permissions:
  contents: read

jobs:
  hosted:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: macos-latest, target: seatbelt, image: host}
          - {os: ubuntu-latest, target: gvisor, image: "docker.io/library/node:lts", packages: runsc}
          - {os: ubuntu-latest, target: runc, image: "docker.io/library/node:lts"}
          - {os: ubuntu-latest, target: crun, image: "docker.io/library/node:lts", packages: crun}
          - {os: ubuntu-latest, target: podman, image: "docker.io/library/node:lts"}
          - {os: ubuntu-latest, target: docker, image: "docker.io/library/node:lts"}
          - {os: ubuntu-24.04-arm, target: docker, image: "docker.io/library/node:lts"}
    env:
      TARGET: ${{ matrix.target }}
      IMAGE: ${{ matrix.image }}
      PACKAGES: ${{ matrix.packages }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Install the Debian package, with its AppArmor profiles
        if: runner.os == 'Linux'
        run: |
          make build dist PLATFORMS="linux/$(go env GOARCH)"
          sudo apt-get update -qq
          echo "busybox-static $PACKAGES" | xargs sudo apt-get install -y -qq ./dist/*.deb
      - name: Install from the clone, and the agents
        if: runner.os == 'macOS'
        run: |
          make install PREFIX="$HOME/.local"
          echo "$HOME/.local/bin" >>"$GITHUB_PATH"
          npm install --global @anthropic-ai/claude-code @openai/codex
      - name: Doctor and verify
        run: scripts/evidence.sh results "$TARGET" "$IMAGE"
      - name: Conformance
        if: ${{ !cancelled() }}
        shell: bash
        run: |
          programs=$(dirname "$(realpath "$(command -v agentspec)")")
          AGENTSPEC_TEST_HARDWARE=1 AGENTSPEC_TEST_BIN=$programs \
            go test ./test/conformance -v -timeout 1h -parallel 2 -run "TestConformance/^$TARGET\$" -target "$TARGET" | tee results/conformance.txt
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.os }}-${{ matrix.target }}
          path: results

  mac:
    if: inputs.own-runners
    runs-on: [self-hosted, macOS, ARM64]
    strategy:
      fail-fast: false
      matrix:
        target: [apple, tart, docker, podman]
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
    if: inputs.own-runners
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
