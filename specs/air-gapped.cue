// For a machine with no registry: an image layout inside the repository, and data from the host.
image: "oci:./sandbox-image:latest"
command: ["make", "test"]

workspace: exclude: ["fixtures/customers/**", "sandbox-image/"]
mounts: "/data": source: "~/datasets/small"

limits: {cpus: 2, memory: "4GiB", pids: 1024, time: "90m"}
targets: ["gvisor", "runc"]

// Without root or a systemd session, there is no cgroup to hold CPU and memory.
overrides: gvisor: waive: ["limits.cpus", "limits.memory"]
overrides: runc: waive: ["limits.cpus", "limits.memory"]
