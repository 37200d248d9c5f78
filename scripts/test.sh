#!/bin/sh
# Installs what the tests need and runs them. As root, it runs them again as an
# ordinary user who has no account and no subordinate ids; the two then share out
# the slow tests, unless LONG is set.
set -eu
. scripts/setup.sh
PATH=$PATH:/usr/sbin
export CGO_ENABLED=0

need_packages make groff-base zsh fish git tmux openssh-client procps tinyscheme busybox-static less perl python3 util-linux iproute2 e2fsprogs attr podman qemu-system-x86 libdevmapper1.02.1
need_packages gcc libc6-dev musl-tools strace gdb # for the promises about real programs
need_packages git-lfs git-crypt gnupg # for the conversions and signatures of a branch
need_packages python3-google-auth python3-requests python3-venv # for the credentials
for pair in runc:runc crun:crun runsc:runsc curl:curl npm:npm keytool:default-jre-headless psql:postgresql-client redis-server:redis-server gosu:gosu; do
	command -v "${pair%:*}" >/dev/null || need_packages "${pair#*:}"
done
[ -z "${LONG-}" ] || need_packages awscli dbus-daemon gnome-keyring bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso
ls /usr/lib/postgresql/*/bin/postgres >/dev/null 2>&1 || need_packages postgresql
if [ -n "${LONG-}" ]; then # the tools that import is compared with
	[ -d "$tools/devcontainers" ] || npm install --silent --prefix "$tools/devcontainers" @devcontainers/cli@0.91.0
	[ -d "$tools/compose" ] || ! command -v micromamba >/dev/null || micromamba create -q -y -p "$tools/compose" -c conda-forge docker-compose
	PATH=$PATH:$tools/devcontainers/node_modules/.bin:$tools/compose/bin
fi
scripts/toolchains.sh

# The checkout and the tools may lie where the other user cannot read them. No third user may enter: the engines' sockets are here.
shared=$(mktemp -d)
trap 'for dir in engines/newest engines; do as_root scripts/engines.sh stop "$shared/$dir"; done; as_root scripts/cluster.sh stop "$shared/cluster"; as_root rm -rf "$shared"' EXIT
trap 'exit 130' INT TERM
mkdir "$shared/src"
cp -r bin "$shared/bin"
tar -c --exclude=./.git --exclude=./bin . | tar -x -C "$shared/src"
# Go compiles a fifth faster if it collects garbage only near a limit. The programs under test must not inherit that.
export GOGC=off GOMEMLIMIT=2GiB
lay_out_engines "$shared/engines"
scripts/agents.sh "$shared/agents"
scripts/clients.sh "$shared/clients"
lay_out_runtimes "$shared/engines"
[ -z "${LONG-}" ] || ! command -v micromamba >/dev/null || lay_out_newest_engines "$shared/engines/newest"
unset GOGC GOMEMLIMIT
chmod -R a+rX "$shared"/*
as_root chgrp 61000 "$shared"
chmod 750 "$shared"
as_root scripts/engines.sh start "$shared/engines"
[ ! -d "$shared/engines/newest" ] || as_root scripts/engines.sh start "$shared/engines/newest"
export AGENTSPEC_TEST_BIN="$shared/bin" AGENTSPEC_TEST_ENGINES="$shared/engines" AGENTSPEC_TEST_AGENTS="$shared/agents" AGENTSPEC_TEST_STRICT=1
export AGENTSPEC_TEST_CLIENTS="$shared/clients"

if [ "$(id -u)" = 0 ] && [ -z "${LONG-}" ]; then export AGENTSPEC_TEST_HALVES=1; fi

if [ -n "${RACE-}" ]; then # The guest stays as it is: it must be static, and free of cgo.
	mkdir -m 1777 "$shared/races"
	export CGO_ENABLED=1 GORACE="log_path=$shared/races/race atexit_sleep_ms=0"
	go build -race -o "$shared/bin" ./cmd/agentspec
	set -- -race "$@"
fi

# suite ARG... is go test. A race in a detached run fails no test, so the reports are looked for.
# The long tests take too long to stop at the first suite that fails.
status=0
suite() {
	go test -count=1 -vet=off -timeout 2h "$@" || status=$?
	if as_root cat "$shared"/races/* 2>/dev/null; then status=1; fi
	[ $status = 0 ] || [ -n "${LONG-}" ] || exit $status
}

# wanted PART succeeds unless PARTS names only others.
wanted() { case " ${PARTS:-$1} " in *" $1 "*) ;; *) false ;; esac; }

if wanted own; then
	echo "Testing as user $(id -u)"
	suite -parallel 3 ./... "$@"
fi
if [ "$(id -u)" != 0 ]; then
	echo "To test as root too:  sudo --preserve-env=PATH make test"
elif wanted user; then
	echo "Testing as an ordinary user"
	packages=./...
	# To the compiler's side and to the proxy it makes no difference who the user is.
	[ -n "${LONG-}" ] || packages=$(go list ./... | grep -vE '/(compiler|schema|targets)(/|$)|/internal/(access|proxy)(/|$)|/test/(api|layering|manual|packages)$')
	# shellcheck disable=SC2086
	GOROOT=$(go env GOROOT) CHECKOUT=$PWD SHARED=$shared suite -parallel 3 -exec "$shared/src/scripts/as-user.sh" $packages "$@"
fi

wanted cluster || exit $status
if ! command -v micromamba >/dev/null; then
	echo "Not testing on a cluster: its programs come from conda-forge, which takes micromamba."
	exit $status
fi
# The cluster is started last, since it is never idle.
echo "Testing on a cluster"
lay_out_cluster "$shared/cluster"
as_root scripts/cluster.sh start "$shared/cluster"
AGENTSPEC_TEST_CLUSTER=$shared/cluster suite -parallel 6 ./test/conformance -run Conformance -target kubernetes "$@"
exit $status
