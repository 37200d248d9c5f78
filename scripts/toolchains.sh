#!/bin/sh
# Installs the tools that test/toolchains runs: a few, or with LONG set all of them, which take 3 GB.
set -eu
. scripts/setup.sh
dir=$tools/toolchains

# from_npm NAME PACKAGE... and from_conda NAME PACKAGE... fill a directory once.
from_npm() {
	to=$dir/$1
	shift
	[ -e "$to/installed" ] || { npm install --silent --prefix "$to" "$@" && touch "$to/installed"; }
}

from_conda() {
	to=$dir/$1
	shift
	[ -e "$to/installed" ] || { micromamba create -q -y -p "$to" -c conda-forge "$@" && touch "$to/installed"; }
}

need_packages python3-pytest gcc libc6-dev openssl curl
from_npm pnpm-10 pnpm@10.34.10
[ -n "${LONG-}" ] || exit 0

need_packages pipenv default-jdk-headless maven junit4 libsurefire-java \
	libmaven-compiler-plugin-java libmaven-jar-plugin-java libmaven-resources-plugin-java
need_packages chromium chromium-headless-shell libnss3-tools
from_npm playwright playwright-core@1.66.1
from_npm pnpm-12 pnpm@12.30.1
from_npm yarn-1 yarn@1.22.22
from_npm yarn-4 @yarnpkg/cli-dist@4.19.0
from_npm bun bun@1.5.0
from_npm corepack corepack@0.34.6
if [ ! -f "$dir/corepack/pnpm.tgz" ]; then
	registry=$(npm config get registry)
	COREPACK_HOME=$dir/corepack/home COREPACK_NPM_REGISTRY=${registry%/} \
		"$dir/corepack/node_modules/.bin/corepack" pack -o "$dir/corepack/pnpm.tgz" pnpm@10.34.10 >/dev/null
fi

if ! command -v micromamba >/dev/null; then
	echo "Not testing Gradle, Rust and most of Python's tools: they come from conda-forge, which takes micromamba."
	exit
fi
from_conda python python=3.12 pip virtualenv uv poetry pdm hatch pytest=9 ruff mypy tox
from_conda rust rust
from_conda gradle gradle
