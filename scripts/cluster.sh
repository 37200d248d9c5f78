#!/bin/sh
# Starts or stops, as root, a Kubernetes cluster of one node with a registry. It runs in network, mount
# and PID namespaces of its own, and keeps all that it has in DIR, which lay_out_cluster has filled.
# Only its API and its registry are passed to this machine's loopback.
#
# No controller reads NetworkPolicies here. A firewall drops all that a pod sends, as a policy that is
# enforced would; pods of the namespace "ignored" are let through, as by a cluster that ignores it.
# Usage: cluster.sh start|stop DIR
set -eu
dir=$2
PATH=$dir/bin:$PATH:/usr/sbin
group=agentspec-cluster-$(echo "$dir" | cksum | cut -d' ' -f1)
export KUBECONFIG="$dir/admin.kubeconfig"

await() {
	for _ in $(seq 300); do
		! "$@" >/dev/null 2>&1 || return 0
		sleep 0.2
	done
	tail -n 5 "$dir"/*.log >&2
	echo "the cluster did not start: $*" >&2
	return 1
}

logged() { "$@" >"$dir/$1.log" 2>&1 & }

# kubeconfig NAME ADDRESS NAMESPACE
kubeconfig() {
	cat <<-END
		{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": "https://$2", "tls-server-name": "kubernetes", "certificate-authority": "$dir/certs/apiserver.crt"}}],
		"users": [{"name": "test", "user": {"token": "$(grep ",$1," "$dir/tokens" | cut -d, -f1)"}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "$3"}}]}
	END
}

# network NAME SUBNET
network() {
	echo "{\"cniVersion\": \"0.4.0\", \"name\": \"$1\", \"type\": \"ptp\", \"ipam\": {\"type\": \"host-local\", \"subnet\": \"$2\", \"routes\": [{\"dst\": \"0.0.0.0/0\"}]}}"
}

configure() {
	mkdir -p "$dir/cni" "$dir/pause"
	printf '%s,admin,1,system:masters\n%s,developer,2\n' "$(openssl rand -hex 16)" "$(openssl rand -hex 16)" >"$dir/tokens"
	openssl ecparam -name prime256v1 -genkey -noout -out "$dir/accounts.key"
	kubeconfig admin 127.0.0.1:443 default >"$dir/inner.kubeconfig"
	kubeconfig admin "127.0.0.1:$api" default >"$dir/admin.kubeconfig"
	kubeconfig developer "127.0.0.1:$api" agents >"$dir/kubeconfig"

	echo '{"cniVersion": "0.4.0", "name": "pods", "type": "by-namespace"}' >"$dir/cni/pods.conf"
	cat >"$dir/bin/by-namespace" <<-END
		#!/bin/sh
		case \$CNI_ARGS in
		*K8S_POD_NAMESPACE=ignored*) echo '$(network open 10.244.1.0/24)' ;;
		*) echo '$(network closed 10.244.0.0/24)' ;;
		esac | "$dir/bin/ptp"
	END
	chmod 755 "$dir/bin/by-namespace"

	cat >"$dir/containerd.toml" <<-END
		version = 2
		root = "$dir/containerd"
		disabled_plugins = ["io.containerd.internal.v1.opt"]
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "pause.test/pause:1"
		restrict_oom_score_adj = true
		disable_apparmor = true
		cni = {bin_dir = "$dir/bin", conf_dir = "$dir/cni"}
	END
	cat >"$dir/kubelet.yaml" <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
		authorization: {mode: AlwaysAllow}
		cgroupRoot: /$group
		clusterDNS: [10.96.0.10]
		containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
		evictionHard: {memory.available: 50Mi}
		failSwapOn: false
		featureGates: {KubeletInUserNamespace: true}
		imageGCHighThresholdPercent: 100
		makeIPTablesUtilChains: false
		oomScoreAdj: 0
		registryPullQPS: 0
		resolvConf: ""
		volumePluginDir: /var/lib/plugins
	END
	cat >"$dir/registry.yaml" <<-END
		version: 0.1
		storage: {filesystem: {rootdirectory: "$dir/registry"}}
		http: {addr: "127.0.0.1:$registry"}
	END

	# The image of the process that holds a pod's namespaces.
	cd "$dir/pause"
	tar -cf layer.tar -C "$(dirname "$(command -v busybox)")" busybox
	echo "{\"os\": \"linux\", \"architecture\": \"$(dpkg --print-architecture)\", \"config\": {\"Entrypoint\": [\"/busybox\", \"sleep\", \"inf\"]},
		\"rootfs\": {\"type\": \"layers\", \"diff_ids\": [\"sha256:$(sha256sum <layer.tar | cut -d' ' -f1)\"]}}" >config.json
	echo '[{"Config": "config.json", "RepoTags": ["pause.test/pause:1"], "Layers": ["layer.tar"]}]' >manifest.json
	tar -cf ../pause.tar ./*
}

# node is the first process of the new namespaces.
node() {
	export KUBECONFIG="$dir/inner.kubeconfig" HOME=/run CONTAINERD_ADDRESS=/run/containerd/containerd.sock
	for own in /run /var/lib /var/log; do mount -t tmpfs tmpfs $own; done
	mount --make-rshared /
	# The kubelet would set these for the whole machine. It is shown the values that it wants.
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		shown=$(mktemp -p /run)
		echo "${setting#*=}" >"$shown"
		mount --bind "$shown" "/proc/sys/${setting%=*}"
	done
	ip link set lo up
	ip address add 10.96.0.1/32 dev lo
	nft 'add table ip pods; add chain ip pods sent { type filter hook prerouting priority 0; }; add rule ip pods sent ip saddr 10.244.0.0/24 drop'

	logged etcd --data-dir /var/lib/etcd
	logged containerd --config "$dir/containerd.toml"
	logged docker-registry serve "$dir/registry.yaml"
	logged kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=10.96.0.1 --secure-port=443 --endpoint-reconciler-type=none \
		--cert-dir="$dir/certs" --token-auth-file="$dir/tokens" --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24 \
		--service-account-key-file="$dir/accounts.key" --service-account-signing-key-file="$dir/accounts.key" --service-account-issuer=https://cluster.test \
		--kubelet-preferred-address-types=InternalIP --watch-cache=false
	socat "UNIX-LISTEN:$dir/api.sock,fork,backlog=128" TCP:127.0.0.1:443,nodelay &
	socat "UNIX-LISTEN:$dir/registry.sock,fork,backlog=128" "TCP:127.0.0.1:$(cut -d: -f2 "$dir/registry.address")" &
	await kubectl get --raw /readyz
	await ctr --namespace k8s.io image import "$dir/pause.tar"
	logged kubelet --config "$dir/kubelet.yaml" --kubeconfig "$KUBECONFIG" --root-dir "$dir/kubelet" --cert-dir /var/lib/pki --hostname-override node --node-ip 10.96.0.1
	logged kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port=0
	logged kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port=0 \
		--controllers=job,ttl-after-finished,garbagecollector,serviceaccount,resourcequota,namespace
	wait
}

start() {
	ports=$(python3 -c 'import socket; print(*[s.getsockname()[1] for s in [socket.create_server(("127.0.0.1", 0)) for _ in "ab"]])')
	api=${ports% *} registry=${ports#* }
	echo "127.0.0.1:$registry" >"$dir/registry.address"
	(configure)
	awk '$3 ~ /^cgroup/ {print $2}' /proc/mounts | while read -r top; do
		mkdir -p "$top/$group"
		for file in cpuset.cpus cpuset.mems; do [ ! -f "$top/$file" ] || cat "$top/$file" >"$top/$group/$file"; done
	done
	setsid unshare --net --mount --pid --fork --kill-child --mount-proc "$0" node "$dir" </dev/null >"$dir/node.log" 2>&1 &
	echo $! >"$dir/node.pid"
	for pair in "api:$api" "registry:$registry"; do
		setsid socat "TCP-LISTEN:${pair#*:},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=128" "UNIX:$dir/${pair%:*}.sock" </dev/null >/dev/null 2>&1 &
		echo $! >"$dir/${pair%:*}.pid"
	done
	await test -s "$dir/kubelet.log"
	# The developer has what docs/kubernetes.md asks for, and no more.
	for namespace in agents ignored quota reopened; do
		cat <<-END
			---
			{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "$namespace", "labels": {"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"}}}
			---
			{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "agentspec", "namespace": "$namespace"},
			"roleRef": {"kind": "ClusterRole", "name": "agentspec"}, "subjects": [{"kind": "User", "name": "developer"}]}
		END
	done | kubectl --cache-dir "$dir/cache" create -f "$(dirname "$0")/../docs/kubernetes-role.yaml" -f - >/dev/null
	await kubectl --cache-dir "$dir/cache" wait --for=condition=Ready node/node
	# The controller that would lift this is not run: under load it would take the node for lost.
	kubectl --cache-dir "$dir/cache" patch node node -p '{"spec": {"taints": []}}' >/dev/null
	await kubectl --cache-dir "$dir/cache" get serviceaccount default --namespace reopened
	chmod -R a+rX "$dir/certs/apiserver.crt" "$dir"/*kubeconfig "$dir/registry.address"
}

stop() {
	for file in "$dir"/*.pid; do
		[ ! -f "$file" ] || { kill -KILL "$(cat "$file")" 2>/dev/null || true; rm "$file"; }
	done
	await find /sys/fs/cgroup -depth -type d -path "*/$group*" -delete
}

case $1 in start | stop | node) "$1" ;; *) exit 2 ;; esac
