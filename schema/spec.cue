// An agent.cue says what a coding agent may touch. Only `image` is required,
// and all that is not granted is denied.
//
// On each field, @want words the error for a value that does not fit, and
// @example gives the fix.
package schema

#Spec: {
	// The oldest release of agentspec that may read this spec. An older one says
	// so, in place of reporting the fields that it does not know.
	minVersion?: =~"^[0-9]+\\.[0-9]+(\\.[0-9]+)?$" @want("a version such as \"0.2\"") @example("minVersion: \"0.2\"")

	// The sandbox's root file system. It is writable inside, and thrown away
	// afterwards. One of:
	//
	//   - a registry's image, such as "docker.io/library/golang:1.26", fetched
	//     with your Docker login and pinned by digest in agent.lock;
	//   - "oci:./dir" or "oci:./dir:tag", an OCI image layout inside the workspace;
	//   - "host": this machine's /usr and its like, read-only, with a minimal
	//     /etc and none of its /home, /root, /var, /run, /opt or /srv. It suits
	//     gvisor, runc, crun and seatbelt;
	//   - a Dockerfile to build, as in {dockerfile: "Dockerfile"}.
	image!: string | #Build @want("a string, or a struct with a dockerfile") @example("image: \"docker.io/library/debian:13\"  or  image: \"host\"")

	// The coding agent that `agentspec run` starts: a preset's name, or a struct
	// that changes a preset or defines another. It is installed if the image lacks
	// it. Its API hosts and brokered credentials need approval like any others.
	agent?: string | #Agent @want("a name or a struct") @example("agent: \"claude\"")

	// Without an agent, what `agentspec run` starts when it is given no command:
	// a program and its arguments, run without a shell in this file's directory. The
	// default is the image's ENTRYPOINT and CMD, or else `sh`.
	command?: [...string] @want("a list of strings") @example("command: [\"make\", \"test\"]")

	// Environment variables, on top of the image's. Values are literal: `$NAME`
	// is not expanded, and nothing is taken from the host.
	env: {[string]: string} @want("a struct of strings") @example("env: GOFLAGS: \"-count=1\"")

	// Variables as in `env`, for the command, `start` and `exec` alone. `setup` and
	// `prepare` do not get them, and so do not run again when they change.
	runEnv?: {[string]: string} @want("a struct of strings") @example("runEnv: LOG_LEVEL: \"debug\"")

	// Directories to add to PATH, before the image's own. Those after an entry
	// "$PATH" come behind them.
	path: [...string] @want("a list of directories") @example("path: [\"/workspace/node_modules/.bin\"]")

	// The sandbox works on a private copy of the directory that holds this file:
	// the files that git tracks or does not ignore, as they are on disk.
	workspace: {
		// A directory above this one, within the same repository, to copy in its
		// place, so that a package of a monorepo sees its siblings. Commands still
		// start in this file's directory, and its paths still start there. It needs
		// approval.
		root?: string @want("a path") @example("root: \"../..\"")

		// More files to keep out, tracked or not. The syntax is that of a
		// .gitignore beside this file.
		exclude: [...string] @want("a list of strings") @example("exclude: [\"fixtures/customers/**\"]")

		// Ignored files and directories to copy in, by their paths from this file.
		// Each needs approval, and one that is absent is skipped. They never come
		// back as changes, and a change that holds one of their values is marked.
		include: [...string] @want("a list of paths") @example("include: [\".env\"]")

		// Whether the copy has the current branch's commits, and the tags that
		// point to them. Without them it has a single commit. History shows every
		// file that was ever committed, so it needs approval and cannot be
		// combined with `exclude`.
		history: *false | bool @want("true or false") @example("history: true")

		// Further branches to bring, with their commits and tags. A name is a
		// local branch, or else a remote's: "main" also finds origin/main. Each
		// needs approval. Naming one turns `history` on.
		branches: [...string] @want("a list of branch names") @example("branches: [\"main\"]")
	} @want("a struct") @example("workspace: exclude: [\"fixtures/customers/**\"]")

	// Files and directories of the host, by their path in the sandbox: absolute,
	// or below "~/", the sandbox's own home. Each needs approval.
	mounts: #Mounts @want("a struct") @example("mounts: \"/data\": {source: \"~/datasets/small\", mode: \"ro\"}")

	// Values from the host, by name. Each needs approval. With none of `broker`,
	// `env` and `file`, the value is in the file /run/secrets/NAME.
	secrets: #Secrets @want("a struct") @example("secrets: GITHUB_TOKEN: broker: hosts: [\"api.github.com\"]")

	// What the sandbox may reach, through a proxy on the host. It has no other
	// network. Rules only add: a request passes if any of them allows it. Each
	// needs approval.
	egress: #Egress @want("a struct") @example("egress: hosts: \"api.example.org\": {}")

	// Repositories that git can fetch from, with your own credential helper or SSH
	// keys, which stay on the host. Each needs approval, and none needs a rule in `egress`.
	git?: #Git @want("a struct") @example("git: \"github.com/acme/*\": {}")

	// Requests to AWS, which the proxy signs with your keys. The sandbox has only
	// dummy keys, and calls that return credentials are refused. It needs approval.
	aws?: #AWS @want("a struct") @example("aws: {services: [\"s3\"], regions: [\"eu-west-1\"]}")

	// Requests to Google Cloud, to which the proxy adds a token from your Application
	// Default Credentials. The sandbox has only a placeholder. It needs approval.
	gcloud?: #GCloud @want("a struct") @example("gcloud: hosts: \"storage.googleapis.com\": {}")

	// Directories of the sandbox that are kept between this workspace's runs:
	// absolute, or below "~/". Each run has a private view of them. What it writes
	// there is kept only once its changes are applied; what `prepare` writes, at once.
	// A change to the spec's grants, image, steps or services starts them anew.
	caches: [...string] @want("a list of paths") @example("caches: [\"~/go/pkg/mod\"]")

	// Adds to the image, once: the result is cached by the image's digest, the
	// commands, `env`, the limits and this egress. It runs as root, with neither the workspace
	// nor mounts nor secrets.
	setup: {
		// Dev Container Features, each with its options. A name is that of a
		// registry, pinned in agent.lock, or of a folder such as "./features/tools".
		// They are installed before `run`: each after those that it depends on, and
		// else as they are listed. None gets the privileges or mounts that it asks for.
		features: {
			[string]: {[string]: string | bool | number @want("a string, a number, true or false") @example("version: \"22\"")} @want("a struct of options") @example("\"ghcr.io/devcontainers/features/node:1\": {}")
		} @want("a struct") @example("features: \"ghcr.io/devcontainers/features/node:1\": version: \"22\"")

		// Lines for `sh -ec`, in order. The first that fails stops the run.
		run: [...string] @want("a list of shell commands") @example("run: [\"apt-get update && apt-get install -y ripgrep\"]")

		// What setup may reach, as in `egress`. The agent gets none of it.
		egress: #Egress @want("a struct") @example("egress: presets: [\"debian\"]")
	} @want("a struct") @example("setup: {run: [\"apt-get update && apt-get install -y ripgrep\"], egress: presets: [\"debian\"]}")

	// Runs in the workspace before the agent, to fetch what the project depends on.
	// What it writes is not among the agent's changes.
	prepare: {
		// Lines for `sh -ec`, in order. The first that fails stops the run.
		run: [...string] @want("a list of shell commands") @example("run: [\"go mod download\"]")

		// Gives each step the variables of that kind of shell, as a dev container's
		// userEnvProbe does: those that ~/.profile, ~/.bashrc or both of them export.
		shellEnv?: "login" | "interactive" | "loginInteractive" @example("shellEnv: \"login\"")

		// What prepare may reach, as in `egress`. The agent gets none of it.
		egress: #Egress @want("a struct") @example("egress: presets: [\"go\"]")

		// As in `secrets`. They are gone when the agent starts.
		secrets: #Secrets @want("a struct") @example("secrets: NPM_TOKEN: broker: hosts: [\"npm.example.org\"]")

		// As in `git`, `aws` and `gcloud`. The agent gets none of them.
		git?:    #Git    @want("a struct") @example("git: \"github.com/acme/*\": {}")
		aws?:    #AWS    @want("a struct") @example("aws: {services: [\"s3\"], regions: [\"eu-west-1\"]}")
		gcloud?: #GCloud @want("a struct") @example("gcloud: hosts: \"storage.googleapis.com\": {}")

		// The files that its result depends on, in the syntax of a .gitignore,
		// besides those that its commands name. While they are unchanged, the result
		// is reused. The default is the usual manifests and lock files; with [], it
		// runs every time.
		inputs: *_manifests | [...string] @want("a list of strings") @example("inputs: [\"package-lock.json\"]")
	} @want("a struct") @example("prepare: {run: [\"go mod download\"], egress: presets: [\"go\"]}")

	// Whether `sudo COMMAND` works in the sandbox, as the pretend root of `setup`,
	// whether or not the image has sudo. That root has the agent's own files, egress
	// and limits, so a package manager still needs its hosts in `egress`. It needs
	// approval. kubernetes, seatbelt and tart have no root.
	sudo: *false | bool @want("true or false") @example("sudo: true")

	// Further sandboxes, such as a database, by the name at which they are reached;
	// at most 32. They start with the run, and the command waits until they are ready.
	// seatbelt and tart cannot run them.
	services?: {[string]: #Service} @want("a struct") @example("services: db: image: \"docker.io/library/postgres:17\"")

	// A Docker API in the sandbox, for Testcontainers, `docker run` and `docker compose`.
	// Each container is one more sandbox of the run, with the run's `limits` to itself,
	// and no secret or mount. The command, `start` and `exec` get DOCKER_HOST; `setup`
	// and `prepare` do not. It needs approval. seatbelt and tart cannot run containers.
	containers?: {
		// The images that the agent may pull and run; at most 128. A short name means what
		// it does to Docker, but one without a tag allows every version. "*" is any text
		// within the tag or a segment of the path, and a last "**" is any further segments.
		// A registry has no wildcard. An image that is asked for by its digest needs
		// that digest here, or every version.
		images!: [...string] @want("a list of images") @example("images: [\"postgres:17\", \"ghcr.io/acme/*\"]")

		// The most containers that can exist at once.
		max: *16 | int & >=1 & <=64 @want("a whole number from 1 to 64") @example("max: 4")

		// Whether pulls may use your logins to registries. The agent can then read each
		// private image that `images` matches.
		login: *false | bool @want("true or false") @example("login: true")

		// What each container may reach, as in the spec's `egress`. The agent can run
		// any command in a container, so it can use these rules too.
		egress: #Egress @want("a struct") @example("egress: hosts: \"api.example.org\": {}")
	} @want("a struct") @example("containers: images: [\"postgres:17\"]")

	// Processes in the agent's own sandbox, such as a development server, by name;
	// at most 32. They start together after `prepare` and the services, also when a
	// run is resumed, and end with the run. The command waits until they are ready.
	start?: {
		[string]: {
			// A program and its arguments, run without a shell in this file's directory,
			// with the agent's user and variables. It may exit with status 0, and leave a daemon.
			command!: [...string] @want("a list of strings") @example("command: [\"npm\", \"run\", \"dev\"]")

			// Gives the command the variables of that kind of shell, as in `prepare`.
			shellEnv?: "login" | "interactive" | "loginInteractive" @example("shellEnv: \"login\"")

			// A command that succeeds once the process is ready. Without one, the process
			// is ready when it has lasted half a second or exited with status 0.
			ready?: [...string] @want("a list of strings") @example("ready: [\"curl\", \"-sf\", \"localhost:3000\"]")

			// The time that it has to become ready. After that, the run stops.
			readyWithin: *"2m" | string @want("a duration with a unit") @example("readyWithin: \"5m\"")
		} @want("a struct") @example("web: command: [\"npm\", \"run\", \"dev\"]")
	} @want("a struct") @example("start: web: command: [\"npm\", \"run\", \"dev\"]")

	// Ports of the sandbox's loopback that this machine can reach, on its own
	// loopback only: by the same number if that is free, and else by another, which
	// is printed. Every user of this machine can connect to them. They need
	// approval. On seatbelt a server can use no other port.
	ports: [...int] @want("a list of ports") @example("ports: [3000]")

	// Bounds on the whole sandbox. By default there are none, but a virtual
	// machine has 2 cores and 2GiB. A limit that the target or this host cannot
	// enforce stops the run, unless it is waived.
	limits: {
		// CPU time, in cores.
		cpus?: number & >=0.01 & <=4096 @want("a number of cores from 0.01 to 4096") @example("cpus: 2")

		// Memory, at least 16MiB. Units are powers of 1024 however they are
		// spelled, as in Docker: "512m", "4G", "4GB", "4GiB". A bare number is
		// bytes. In a virtual machine it includes the kernel's.
		memory?: string | int @want("a size") @example("memory: \"4GiB\"")

		// Processes and threads. About ten of them may go to agentspec's guest.
		pids?: int & >=16 & <=4194304 @want("a whole number from 16 to 4194304") @example("pids: 1024")

		// All that the sandbox writes, the workspace's copy included; at least
		// 64MiB. firecracker, qemu and bochs bound it, by default to 32GiB, and so can kubernetes.
		disk?: string | int @want("a size") @example("disk: \"20GiB\"")

		// Time from the command's start: "45s", "90m", "1h30m", "2d". The command
		// is then stopped, its changes are kept, and `run` exits 124.
		time?: string @want("a duration with a unit") @example("time: \"90m\"")

		// Tokens of models over all of a run's starts: input that is not read from
		// the cache, and output. Past it, requests to a model are refused, and the
		// work is kept. No waiver covers it.
		tokens?: int & >=1 & <=1_000_000_000_000 @want("a whole number from 1 to 1000000000000") @example("tokens: 2_000_000")
	} @want("a struct") @example("limits: {cpus: 2, memory: \"4GiB\"}")

	// For the targets that are virtual machines.
	vm: {
		// The kernel that firecracker, qemu and bochs boot: a Debian kernel package, or a
		// kernel with its virtio drivers built in. It is an https URL or a path of
		// the host (absolute, below "~/", or relative to this file), and is pinned
		// by digest in agent.lock. docs/targets.md says where to get one.
		kernel?: string @want("a path or a URL") @example("kernel: \"~/kernels/linux-image-cloud.deb\"")

		// Whether qemu uses hardware virtualisation, which is many times faster.
		// Without it, QEMU emulates the processor in software.
		kvm: *false | bool @want("true or false") @example("kvm: true")

		// The hypervisor of kata. The default is that of Kata's own configuration.
		hypervisor?: "qemu" | "cloud-hypervisor" | "dragonball" @example("hypervisor: \"cloud-hypervisor\"")
	} @want("a struct") @example("vm: kernel: \"~/kernels/linux-image-cloud.deb\"")

	// For the kubernetes target, which uses your own kubectl and its current
	// context. These need approval. docs/kubernetes.md has the rest.
	kubernetes: {
		// A repository that you can push to and the cluster can pull from. `run`
		// pushes the image there, with agentspec's guest and all that `setup` adds,
		// unless it is there already. The target cannot run without one.
		registry?: string @want("a repository") @example("registry: \"registry.example.org/team/agentspec\"")

		// Where the Job is made. The default is the context's namespace.
		namespace?: string @want("a name") @example("namespace: \"agents\"")

		// One of the cluster's RuntimeClasses, such as gVisor's or Kata's. Without
		// one, the pod shares its node's kernel.
		runtimeClass?: string @want("a name") @example("runtimeClass: \"gvisor\"")

		// The Secret with which the nodes log in to the registry, if they need one.
		pullSecret?: string @want("a name") @example("pullSecret: \"team-registry\"")

		// Labels that the pod's node must have. "kubernetes.io/arch" also chooses
		// the image's variant; by default it is that of the API server.
		nodeSelector?: {[string]: string} @want("a struct of strings") @example("nodeSelector: pool: \"agents\"")
	} @want("a struct") @example("kubernetes: registry: \"registry.example.org/team/agentspec\"")

	// The targets that `build` writes, in the order in which `run` looks for one
	// that is installed. With none, `run` takes the first installed one that can
	// enforce the spec, in the order of `agentspec targets`.
	targets: [...#Target] @want("a list of targets") @example("targets: [\"gvisor\", \"runc\"]")

	// What differs on one target.
	overrides: {
		[#Target]: {
			// Replaces `image` on this target. For tart it is a machine's image in a
			// registry, such as "ghcr.io/cirruslabs/macos-sequoia-xcode:latest".
			image?: string @want("a string") @example("image: \"host\"")

			// What the run may go without if the target or the host cannot provide
			// it; where it can, it still does. "limits" stands for every limit. Each
			// waiver needs approval. Network and file isolation cannot be waived.
			waive: [...#Waiver] @want("a list of waivers") @example("waive: [\"limits.memory\"]")
		}
	} @want("a struct") @example("overrides: runc: waive: [\"limits.memory\"]")
}

// An image that the installed Docker, Podman or Buildah builds, once for each
// state of its inputs. That happens outside the sandbox and its egress rules, so
// it needs approval.
#Build: {
	// The Dockerfile, relative to this file.
	dockerfile!: string @want("a path") @example("dockerfile: \".devcontainer/Dockerfile\"")

	// The directory that COPY reads from, relative to this file. The build sees
	// of it only what the sandbox would: no ignored or excluded file.
	context: *"." | string @want("a path") @example("context: \".devcontainer\"")

	// Values for its ARG lines. They are literal.
	args: {[string]: string} @want("a struct of strings") @example("args: VERSION: \"1.26\"")

	// The stage to build. The default is the last.
	target?: string @want("a string") @example("target: \"dev\"")
}

#Mounts: {
	[string]: {
		// The path on the host: absolute, below "~/", or relative to this file.
		// Refused are the home directory, whatever holds the workspace or
		// agentspec's own files, and sockets and their usual homes.
		source!: string @want("a string") @example("source: \"~/datasets/small\"")

		// With "rw", writes reach the host at once and are not part of the diff.
		// A sandbox that cannot see the host's files gets a copy of an "ro"
		// source, and cannot have an "rw" one. With "copy", the agent works on a
		// private copy of a directory, such as a second repository, without its
		// ignored files; the changes are reviewed and applied as a run of their own.
		mode: *"ro" | "rw" | "copy" @example("mode: \"ro\"")
	}
}

#Secrets: {
	[string]: {
		// Where the value comes from: one of these, by default the host's
		// variable of the same name. The user's config.cue can bind the name to
		// another source, such as a password manager.
		from?: {
			// A variable of the host.
			env?: string @want("a string") @example("env: \"ACME_TOKEN\"")

			// A file of the host: absolute, below "~/", or relative to this one.
			file?: string @want("a string") @example("file: \"~/.acme/token\"")

			// An env file of the host, named like `file`. Only its variable of the
			// secret's name is read, and no variable of the host is expanded in it.
			dotenv?: string @want("a string") @example("dotenv: \".env\"")
		} @want("a struct") @example("from: env: \"ACME_TOKEN\"")

		// Whether the run goes on without it if the source is absent or empty.
		optional: *false | bool @want("true or false") @example("optional: true")

		// Keeps the value out of the sandbox. The variable NAME holds a
		// placeholder, which the proxy swaps in the headers of HTTPS requests.
		broker?: {
			// The hosts that get the real value: names or "*." wildcards. Each
			// still needs a rule in `egress`.
			hosts!: [...string] @want("a list of hosts") @example("hosts: [\"api.github.com\"]")
		} @want("a struct") @example("broker: hosts: [\"api.github.com\"]")

		// Hands the real value over in the variable NAME.
		env: *false | bool @want("true or false") @example("env: true  or, to name the host's variable,  from: env: \"ACME_TOKEN\"")

		// Hands the real value over in this file, absolute or below "~/". It is
		// kept on a tmpfs, /run/secrets; any other path is a symlink to there.
		file?: string @want("a path in the sandbox") @example("file: \"/run/secrets/licence\"")
	}
}

#Egress: {
	// Package registries, for fetching and never for publishing. The hosts of
	// go, npm, debian and conda are the user's own mirrors, pinned in agent.lock.
	presets: [...#PresetName] @want("a list of presets") @example("presets: [\"go\", \"github\"]")

	// Rules by host: a name or an IP address; "*.example.org" for every name
	// below example.org, but not itself; or "*" for any public address.
	hosts: {
		[string]: {
			// TCP ports.
			ports: *[443] | [...int] @want("a list of ports") @example("ports: [80, 443]")

			// Whether the name may resolve to a private address, such as 10.0.0.1.
			// Loopback, link-local and metadata addresses need `address`.
			private: *false | bool @want("true or false") @example("private: true")

			// An IP address to dial in place of resolving the name. "127.0.0.1"
			// is the host's loopback. It also holds for a preset's rule for this name.
			address?: string @want("an IP address") @example("address: \"127.0.0.1\"")

			// Allows only these HTTP requests, each a method or "*" and a path. In
			// a path, "*" is any text within a segment and "**" any number of
			// segments. The query is not judged. Without this, any traffic passes.
			// "POST /graphql query" allows only GraphQL queries there, and
			// "POST /graphql mutation createIssue" only that mutation.
			requests?: [...string] @want("a list of requests") @example("requests: [\"GET /repos/acme/**\"]")

			// The most that one run may send to these hosts together, whichever
			// rule allows it: bytes on the wire, headers and TLS included.
			maxUpload?: string | int @want("a size") @example("maxUpload: \"10MiB\"")
		}
	} @want("a struct") @example("hosts: \"api.example.org\": {}")
}

// By repository: a host and a path, without ".git". "*" is any text within a segment,
// and a last "**" is any further segments. There may be 256.
#Git: {
	[string]: {
		// The branches that may be created or updated, in which "*" is any text. Nothing can
		// be deleted, and no tag pushed. What is pushed does not pass through `apply`.
		push: [...string] @want("a list of branches") @example("push: [\"agent/*\"]")
	}
}

#AWS: {
	// The services, by the names with which their requests are signed.
	services!: [...string] @want("a list of services") @example("services: [\"s3\", \"dynamodb\"]")

	// The regions. The first is the sandbox's AWS_REGION.
	regions!: [...string] @want("a list of regions") @example("regions: [\"eu-west-1\"]")

	// The profile whose keys are used. The default is what the AWS CLI would use on the host.
	profile?: string @want("a name") @example("profile: \"dev\"")

	// The only hosts that can be reached, as in `egress.hosts`. The default is each
	// service's own in each region, which for s3 is every bucket.
	hosts?: #Egress.hosts @want("a struct") @example("hosts: \"acme-assets.s3.eu-west-1.amazonaws.com\": {}")
}

#GCloud: {
	// The APIs that get the token, as in `egress.hosts`: names below googleapis.com, pkg.dev or gcr.io.
	hosts!: #Egress.hosts @want("a struct") @example("hosts: \"storage.googleapis.com\": {}")

	// The project that the SDKs use where their caller names none. It bounds nothing.
	project?: string @want("a project's ID") @example("project: \"acme-dev\"")
}

_manifests: [
	"*.lock", "*.lockb", "*.lockfile", "*-lock.*", "*.patch", ".tool-versions", "go.mod", "go.sum", "go.work*", "package.json", ".npmrc", ".yarnrc*",
	"pnpm-workspace.yaml", "*requirements*.txt", "requirements/", "pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "environment.y*ml", "Cargo.toml",
	"rust-toolchain*", "Gemfile", "*.gemspec", "pom.xml", "*.gradle*", "gradle/", "*.csproj", "composer.json", "Package.*", "mix.exs", "Makefile",
]

#Target: "gvisor" | "runc" | "crun" | "apple" | "podman" | "docker" | "containerd" | "kata" | "firecracker" | "qemu" | "bochs" | "tart" | "seatbelt" | "kubernetes"

#PresetName: "go" | "npm" | "pypi" | "crates" | "maven" | "rubygems" | "debian" | "ubuntu" | "alpine" | "conda" | "github"

#Waiver: "limits" | "limits.cpus" | "limits.memory" | "limits.pids" | "limits.disk" | "limits.time" | "mounts" | "mounts.rw" | "secrets.file" | "setup"
