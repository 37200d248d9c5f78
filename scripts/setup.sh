# Functions that the other scripts share. They run at the top of the checkout.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/agentspec-dev

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need_packages installs those of the Debian packages that are missing.
need_packages() {
	missing=
	for package; do
		dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
	done
	[ -n "$missing" ] || return 0
	echo "Installing with apt-get:$missing"
	as_root apt-get update -qq
	# shellcheck disable=SC2086
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
}

# need_go_tool builds PACKAGE@VERSION once, and prints the directory that holds it.
need_go_tool() {
	dir=$tools/${1##*/}
	if [ ! -d "$dir" ]; then
		echo "Building $1, which takes a few minutes, once" >&2
		CGO_ENABLED=0 GOBIN=$dir.partial go install "$1" >&2 || return
		mv "$dir.partial" "$dir"
	fi
	echo "$dir"
}

# need_program NAME VERSION PACKAGE prints the path of a Go program. With micromamba it is conda-forge's, which saves minutes of building.
need_program() {
	if command -v micromamba >/dev/null; then
		[ -x "$tools/$1-$2/bin/$1" ] || micromamba create -q -y -p "$tools/$1-$2" -c conda-forge "$1=$2" >&2 || return
		echo "$tools/$1-$2/bin/$1"
	else
		dir=$(need_go_tool "$3@v$2") && echo "$dir/$1"
	fi
}

# conda_into installs in DIR a PACKAGE of conda-forge at a VERSION. Its programs may look for their libraries there, so they cannot be moved.
conda_into() { micromamba create -q -y -p "$1" -c conda-forge "$2=$3" >&2; }

# from_conda installs a PACKAGE at a VERSION once, and prints its prefix.
from_conda() {
	dir=$tools/$1-$2
	[ -e "$dir/installed" ] || { conda_into "$dir" "$1" "$2" && touch "$dir/installed"; } || return
	echo "$dir"
}

# need_download fetches a Debian package once, without installing it, and prints its path.
need_download() {
	file=$tools/debs/$1.deb
	if [ ! -f "$file" ]; then
		echo "Downloading $1" >&2
		mkdir -p "$file.partial"
		(cd "$file.partial" && { apt-get download -qq "$1" || { as_root apt-get update -qq && apt-get download -qq "$1"; }; } 2>/dev/null) >&2 || return
		mv "$file.partial"/*.deb "$file" && rmdir "$file.partial"
	fi
	echo "$file"
}

# need_runsc builds the newest gVisor once, with the helpers that it wants beside it, and prints the directory. It takes a newer Go.
need_runsc() {
	version=v0.0.0-20261203234649-79e94b173005
	dir=$tools/gvisor-$version
	if [ ! -d "$dir" ]; then
		echo "Building gVisor, which takes a few minutes, once" >&2
		mkdir -p "$dir.partial/gvisor-bin"
		CGO_ENABLED=0 GOTOOLCHAIN=auto GOBIN=$dir.partial go install -gcflags=all=-dwarf=false -ldflags=-w \
			gvisor.dev/gvisor/runsc@$version gvisor.dev/gvisor/runsc/cmd/sentry@$version >&2 || return
		mv "$dir.partial/sentry" "$dir.partial/gvisor-bin/gvisor_sentry"
		for helper in prewarmer:gvisor-sentry-prewarmer procumounter:gvisor-proc-umounter fdparking:runsc-fd-parking; do
			gcc -O2 -static -nostdlib -ffreestanding -fno-stack-protector -o "$dir.partial/gvisor-bin/${helper#*:}" \
				"$(go env GOMODCACHE)/gvisor.dev/gvisor@$version/runsc/${helper%:*}/${helper%:*}.c" >&2 || return
		done
		mv "$dir.partial" "$dir"
	fi
	echo "$dir"
}

# lay_out_engines fills DIR with the engines' programs, the stand-ins and a kernel. The
# packages are unpacked: installed, they would start daemons and change how the machine boots.
lay_out_engines() {
	mkdir -p "$1/bin"
	for package in docker.io containerd; do
		deb=$(need_download $package)
		[ -d "$deb.files" ] || { dpkg-deb -x "$deb" "$deb.partial" && mv "$deb.partial" "$deb.files"; }
		find "$deb.files"/usr/*bin -type f -exec cp {} "$1/bin" \;
	done
	kernel=$(apt-cache depends linux-image-cloud-amd64 linux-image-virtual 2>/dev/null | awk '/Depends: linux-image/ {print $2; exit}')
	cp "$(need_download "$kernel")" "$1/kernel.deb"
	go build -o "$1/bin/firecracker" ./test/testenv/standin
	for name in jailer container tart softnet sandbox-exec; do ln -f "$1/bin/firecracker" "$1/bin/$name"; done
}

# lay_out_runtimes gives DIR, which holds Debian's engines, the newest runsc and runc. Its containerd takes that runc.
lay_out_runtimes() {
	if built=$(need_runsc); then cp -r "$built" "$1/runsc"; else echo "Not testing the newest gVisor: it cannot be built here."; fi
	if command -v micromamba >/dev/null; then
		conda_into "$1/runc" runc 1.4.1
	else
		echo "Not testing the newest runc: it comes from conda-forge, which takes micromamba."
	fi
}

# lay_out_newest_engines fills DIR as lay_out_engines does, with the newest containerd, Docker and Podman that can be had.
lay_out_newest_engines() {
	mkdir -p "$1/bin"
	for program in containerd ctr containerd-shim-runc-v2; do
		cp "$(GOFLAGS=-tags=no_btrfs,no_cri,no_devmapper,no_zfs need_go_tool "github.com/containerd/containerd/v2/cmd/$program@v2.4.2")/$program" "$1/bin"
	done
	moby=v2.0.0-beta.15
	if [ ! -x "$tools/moby-$moby/dockerd" ]; then # go install refuses its module, which replaces others.
		mkdir -p "$tools/moby-$moby"
		(cd "$tools/moby-$moby" && echo "module dockerd" >go.mod && go get github.com/moby/moby/v2@$moby &&
			go build -mod=mod -tags exclude_graphdriver_btrfs github.com/moby/moby/v2/cmd/dockerd) >&2
	fi
	cp "$tools/moby-$moby/dockerd" "$(from_conda docker-cli 29.5.2)/bin/docker" "$1/bin"
	conda_into "$1/podman" podman 5.8.2
	conda_into "$1/runc" runc 1.4.1
}

# lay_out_cluster fills DIR with the programs of scripts/cluster.sh. Debian has no Kubernetes, so that is conda-forge's.
lay_out_cluster() {
	mkdir -p "$1/bin"
	need_packages socat nftables openssl
	for package in containerd containernetworking-plugins docker-registry; do
		deb=$(need_download $package)
		[ -d "$deb.files" ] || { dpkg-deb -x "$deb" "$deb.partial" && mv "$deb.partial" "$deb.files"; }
		find "$deb.files/usr" -type f \( -path '*/bin/*' -o -name ptp -o -name host-local -o -name loopback \) -exec cp {} "$1/bin" \;
	done
	kubernetes=$tools/kubernetes-1.34.3
	[ -x "$kubernetes/bin/kubelet" ] || micromamba create -q -y -p "$kubernetes" -c conda-forge kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd >&2
	for program in etcd kube-apiserver kube-controller-manager kube-scheduler kubelet; do ln -sf "$kubernetes/bin/$program" "$1/bin"; done
	cp "$kubernetes/bin/kubectl" "$1/bin"
}
