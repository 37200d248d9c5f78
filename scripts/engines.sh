#!/bin/sh
# Starts or stops, as root, the engines that the tests use. Each runs in network,
# mount and PID namespaces of its own, and keeps all that it has in DIR, or links to it there.
# Usage: engines.sh start|stop DIR
set -eu
dir=$2
PATH=$dir/bin:$PATH:/usr/sbin

# isolated NAME SCRIPT runs SCRIPT in new namespaces, where DIR/unshared is not the host's.
isolated() {
	setsid unshare --net --mount --pid --fork --kill-child --mount-proc sh -ec "ip link set lo up
		mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs '$dir/unshared'; $2 & wait" </dev/null >"$dir/$1.log" 2>&1 &
	echo $! >"$dir/$1.pid"
}

# await NAME COMMAND...
await() {
	name=$1
	shift
	for _ in $(seq 300); do
		! "$@" >/dev/null 2>&1 || return 0
		sleep 0.1
	done
	cat "$dir/$name.log" >&2
	echo "$name did not start" >&2
	return 1
}

if [ "$1" = stop ]; then
	for file in "$dir"/*.pid "$dir"/storage/*/tmp/pause.pid "$dir"/storage/*/libpod/tmp/pause.pid; do
		[ ! -f "$file" ] || kill -KILL "$(cat "$file")" 2>/dev/null || true
	done
	sleep 1
	find /sys/fs/cgroup -depth -type d -path "*/agentspec-tests*" -delete 2>/dev/null || true
	[ ! -L "$dir/storage" ] || rm -rf "$(readlink "$dir/storage")"
	exit
fi

mkdir -m 1777 "$dir/unshared" "$dir/users"
cat >"$dir/containerd.toml" <<END
version = 2
root = "$dir/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
[grpc]
address = "$dir/containerd.sock"
END
echo "{\"deprecated-key-path\": \"$dir/docker-key.json\"}" >"$dir/docker.json"
podman=/usr/bin/podman
if [ -d "$dir/podman" ]; then # These are the newest engines.
	PATH=$dir/runc/bin:$PATH podman="env PATH=$dir/podman/bin:$PATH $dir/podman/bin/podman"
	echo '{"userland-proxy": false}' >"$dir/docker.json"
fi
cat >"$dir/containers.conf" <<END
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
END
# Podman lets everyone pass through each directory above its storage, so that must not lie in DIR, which guards the sockets.
storage=$(mktemp -d)
chown "${SUDO_UID:-0}:61000" "$storage"
chmod 1771 "$storage"
ln -s "$storage" "$dir/storage"
# Podman has no daemon. Root's commands enter a namespace that is kept for them; other users' make their own.
cat >"$dir/bin/podman" <<END
#!/bin/sh
own=$storage/\$(id -u)
mkdir -p "\$own"
export CONTAINERS_CONF=$dir/containers.conf XDG_RUNTIME_DIR=\$own HOME=\$own
set -- $podman --root "\$own/podman" --runroot "\$own/run" --tmpdir "\$own/tmp" --storage-driver overlay "\$@"
[ "\$(id -u)" = 0 ] || exec "\$@"
exec nsenter --mount=/proc/\$(cat $dir/podman.pid)/ns/mnt --net=/proc/\$(cat $dir/podman.pid)/ns/net --wd="\$PWD" "\$@"
END
chmod 755 "$dir/bin/podman"
ln -sf containerd-shim-runc-v2 "$dir/bin/containerd-shim-kata-v2"

isolated containerd "PATH='$dir/runc/bin':\$PATH containerd --config '$dir/containerd.toml'"
isolated docker "dockerd --config-file '$dir/docker.json' --iptables=false --ip6tables=false --bridge=none --ip-forward=false --ip-masq=false \
	--data-root '$dir/docker' --cgroup-parent agentspec-tests --host 'unix://$dir/docker.sock'"
setsid unshare --net --mount sh -ec 'mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/lib; exec sleep 21600' </dev/null >/dev/null 2>&1 &
echo $! >"$dir/podman.pid"
await containerd ctr --address "$dir/containerd.sock" --connect-timeout 1s version
await docker docker --host "unix://$dir/docker.sock" info
# Whoever can open these is root. DIR's own permissions say who that is.
chmod 666 "$dir/containerd.sock" "$dir/docker.sock"
