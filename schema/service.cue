package schema

// One more sandbox of the run, on the same target. The agent and the other
// services reach it by its name. It has no workspace, and no egress, secret or
// mount but its own. The agent can talk to it, and so can use whatever it has.
#Service: {
	// As the spec's `image`, in any of its forms. No override replaces it.
	image!: string | #Build @want("a string, or a struct with a dockerfile") @example("image: \"docker.io/library/postgres:17\"")

	// Replaces the image's ENTRYPOINT, and drops its CMD. With [] there is none.
	entrypoint?: [...string] @want("a list of strings") @example("entrypoint: [\"/usr/local/bin/start\"]")

	// Replaces the image's CMD, as in Compose: it is the arguments of the
	// entrypoint, if there is one. No shell reads it.
	command?: [...string] @want("a list of strings") @example("command: [\"postgres\", \"-c\", \"fsync=off\"]")

	// The directory that it starts in. The default is the image's WORKDIR.
	dir?: string @want("an absolute path") @example("dir: \"/srv/app\"")

	// A user of the image, as in a Dockerfile's USER. The default is the image's.
	// It is an ordinary user unless `root` is set, and is you on the host.
	user?: string @want("a name or a number, in quotes") @example("user: \"postgres\"")

	// Whether it runs as the pretend root of `setup`, for an image that changes
	// owners or users as it starts. That gives no more against the host.
	root: *false | bool @want("true or false") @example("root: true")

	// Environment variables, on top of the image's. Values are literal.
	env: {[string]: string} @want("a struct of strings") @example("env: POSTGRES_PASSWORD: \"test\"")

	// The TCP ports that the run's other sandboxes can reach. The default is the
	// image's EXPOSE. Nothing listens on the host.
	ports: [...int] @want("a list of ports") @example("ports: [5432]")

	// Further names by which it is reached.
	aliases: [...string] @want("a list of names") @example("aliases: [\"postgres\"]")

	// Whether the agent also reaches its ports at localhost.
	localhost: *false | bool @want("true or false") @example("localhost: true")

	// Ports of the agent's localhost, each with the port of the service that it leads to,
	// as Compose's "5433:5432" has them on the host. The latter must be among `ports`.
	localhostPorts?: {[string]: int} @want("a struct") @example("localhostPorts: \"5433\": 5432")

	// A command that succeeds, in the service, once it is ready. The default is the
	// image's HEALTHCHECK, and else that its first port accepts a connection.
	ready?: [...string] @want("a list of strings") @example("ready: [\"pg_isready\"]")

	// The time that it has to become ready. After that, the run stops.
	readyWithin: *"2m" | string @want("a duration with a unit") @example("readyWithin: \"5m\"")

	// Whether it is a task, such as a migration, which is ready when it has exited
	// with status 0.
	once: *false | bool @want("true or false") @example("once: true")

	// The services that must be ready before it starts.
	after: [...string] @want("a list of services") @example("after: [\"cache\"]")

	// Read-only copies of files and directories of the workspace, by their absolute
	// path in the service. They are taken from the sandbox's copy, so an ignored or
	// excluded file is not among them.
	files: {[string]: string} @want("a struct of paths") @example("files: \"/docker-entrypoint-initdb.d\": \"db/init\"")

	// Absolute paths of the directories that last through `run --resume`, and go with
	// the run. Each starts with what the image has there. The default is the image's VOLUME.
	data: [...string] @want("a list of paths") @example("data: [\"/var/lib/postgresql/data\"]")

	// What the service may reach, as in the spec's `egress`. Each rule needs approval.
	egress: #Egress @want("a struct") @example("egress: hosts: \"api.example.org\": {}")

	// As the spec's `secrets`, for this service. Each needs approval.
	secrets: #Secrets @want("a struct") @example("secrets: LICENCE_KEY: env: true")

	// As the spec's `mounts`, for this service, but none can be a "copy". Each needs approval.
	mounts: #Mounts @want("a struct") @example("mounts: \"/models\": source: \"~/models\"")

	// Bounds on this service alone. Each that is left out is as in the spec's
	// `limits`. It has no time of its own, since it ends with the run.
	limits: {
		// CPU time, in cores.
		cpus?: number & >=0.01 & <=4096 @want("a number of cores from 0.01 to 4096") @example("cpus: 1")

		// Memory, at least 16MiB.
		memory?: string | int @want("a size") @example("memory: \"512MiB\"")

		// Processes and threads.
		pids?: int & >=16 & <=4194304 @want("a whole number from 16 to 4194304") @example("pids: 256")

		// All that the service writes; at least 64MiB.
		disk?: string | int @want("a size") @example("disk: \"2GiB\"")
	} @want("a struct") @example("limits: memory: \"512MiB\"")
}
