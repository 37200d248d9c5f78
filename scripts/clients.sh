#!/bin/sh
# Fetches real clients and servers for test/containers and test/credentials, once, and copies them into DIR: sshd,
# Docker's CLI and Compose, gh, boto3 and MinIO; and with LONG set a current Node, and testcontainers for it and for Go.
set -eu
. scripts/setup.sh
out=$1
programs=test/containers/testdata
mkdir -p "$out"

# Installed, it would start a daemon.
need_packages libwrap0
dpkg-deb -x "$(need_download openssh-server)" "$out/sshd"

if ! command -v micromamba >/dev/null; then
	echo "Not testing the clients of Docker, GitHub and AWS: they come from conda-forge, which takes micromamba."
	touch "$out/skipped"
	exit
fi

# from_conda NAME VERSION prints the directory in which that package is installed.
cli=$(from_conda docker-cli 29.5.2)
compose=$(from_conda docker-compose 5.5.1)
mkdir -p "$out/bin" "$out/lib/docker/cli-plugins"
cp "$cli/bin/docker" "$out/bin"
cp "$compose/bin/docker-compose" "$out/lib/docker/cli-plugins"
gh=$(from_conda gh 2.102.0)
minio=$(from_conda minio-server 2025.01.20.14.49.07)
boto=$(from_conda boto3 1.43.107)
cp "$gh/bin/gh" "$minio/bin/minio" "$out/bin"
mkdir -p "$out/python" # These are plain Python, so the system's own can run them.
for module in boto3 botocore s3transfer jmespath dateutil urllib3 six.py; do
	cp -rL "$(find "$boto/lib" -maxdepth 3 -path "*/site-packages/$module" | head -1)" "$out/python"
done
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
