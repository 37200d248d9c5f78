#!/bin/sh
# Fetches Docker's real clients for test/containers, once, and copies them into DIR:
# the CLI and Compose, and with LONG set testcontainers for Node and for Go.
set -eu
. scripts/setup.sh
out=$1
programs=test/containers/testdata
mkdir -p "$out"

if ! command -v micromamba >/dev/null; then
	echo "Not testing Docker's clients: they come from conda-forge, which takes micromamba."
	touch "$out/skipped"
	exit
fi

# from_conda NAME VERSION prints the directory in which that package is installed.
from_conda() {
	dir=$tools/$1-$2
	[ -e "$dir/installed" ] || { micromamba create -q -y -p "$dir" -c conda-forge "$1=$2" >&2 && touch "$dir/installed"; } || return
	echo "$dir"
}

cli=$(from_conda docker-cli 29.5.2)
compose=$(from_conda docker-compose 5.5.1)
mkdir -p "$out/bin" "$out/lib/docker/cli-plugins"
cp "$cli/bin/docker" "$out/bin"
cp "$compose/bin/docker-compose" "$out/lib/docker/cli-plugins"
[ -n "${LONG-}" ] || exit 0

node=$(from_conda nodejs 22.22.2)
cp "$node/bin/node" "$out/bin"
cp -P "$node"/lib/*.so* "$out/lib"
modules=$tools/testcontainers-node
if ! cmp -s $programs/node/package.json "$modules/installed"; then
	mkdir -p "$modules"
	cp $programs/node/package.json "$modules"
	npm install --silent --ignore-scripts --omit=optional --no-audit --prefix "$modules"
	cp $programs/node/package.json "$modules/installed"
fi
mkdir -p "$out/app"
cp -r "$modules/node_modules" $programs/node/* "$out/app"

CGO_ENABLED=0 go build -C $programs/go -buildvcs=false -o "$out/bin/testcontainers-go" .
