#!/bin/sh
# Installs what the tests need and runs them. As root, it runs them again as an
# ordinary user who has no account and no subordinate ids.
set -eu
. scripts/setup.sh
PATH=$PATH:/usr/sbin

need_packages git busybox-static less perl python3 util-linux
for pair in runc:runc crun:crun runsc:runsc curl:curl npm:npm keytool:default-jre-headless psql:postgresql-client; do
	command -v "${pair%:*}" >/dev/null || need_packages "${pair#*:}"
done
ls /usr/lib/postgresql/*/bin/postgres >/dev/null 2>&1 || need_packages postgresql
runsc=$(need_go_tool gvisor.dev/gvisor/runsc@v0.0.0-20260224225140-573d5e7127a8)

# The checkout and the tools may lie where another user cannot read them.
shared=$(mktemp -d)
trap 'rm -rf "$shared"' EXIT
mkdir "$shared/runsc" "$shared/src"
cp -r bin "$shared/bin"
cp "$runsc/runsc" "$shared/runsc"
tar -c --exclude=./.git --exclude=./bin . | tar -x -C "$shared/src"
chmod -R a+rX "$shared"
export AGENTSPEC_TEST_BIN="$shared/bin" AGENTSPEC_TEST_RUNSC="$shared/runsc" AGENTSPEC_TEST_STRICT=1 CGO_ENABLED=0

echo "Testing as user $(id -u)"
go test -count=1 -timeout 15m ./... "$@"
if [ "$(id -u)" = 0 ]; then
	echo "Testing as an ordinary user"
	GOROOT=$(go env GOROOT) CHECKOUT=$PWD SHARED=$shared go test -count=1 -timeout 15m -exec "$shared/src/scripts/as-user.sh" ./... "$@"
else
	echo "To test as root too:  sudo --preserve-env=PATH make test"
fi
