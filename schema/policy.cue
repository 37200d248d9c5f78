// An administrator's ceiling: /etc/agentspec/policy.cue, or a file given with
// --policy. It bounds what a spec, a personal grant, `allow` or a flag may ask
// for, and grants nothing itself. A field that is left out bounds nothing.
package schema

#Policy: {
	// The most that the agent, setup, prepare, a service and a container may each reach,
	// written as in a spec. A maxUpload here must be in the spec too. Presets that follow mirrors
	// cannot be named, since a lock could lead them anywhere: name the mirror's host.
	egress?: #Egress @want("a struct") @example("egress: hosts: \"*.example.org\": {}")

	// Hosts and "*." wildcards that no rule may include, whatever `egress` says.
	denyHosts?: [...string] @want("a list of hosts") @example("denyHosts: [\"*.paste.example\"]")

	// The most that may be fetched and pushed with a user's git credentials, written as in a spec.
	// A policy that bounds `egress` or `secrets.names` allows only what it lists here.
	git?: #Git @want("a struct") @example("git: \"github.com/acme/*\": push: [\"agent/*\"]")

	// The only services and regions for which requests to AWS may be signed. `egress` and `secrets`
	// hold for `aws` and `gcloud` too, whose secrets are named AWS and GOOGLE_CLOUD.
	aws: {
		services?: [...string] @want("a list of services") @example("services: [\"s3\", \"bedrock\"]")
		regions?: [...string] @want("a list of regions") @example("regions: [\"eu-west-1\"]")
	} @want("a struct") @example("aws: regions: [\"eu-west-1\"]")

	// Where images, Features and kernels may come from. Each is a registry or a path
	// within one, in full, as "docker.io/library"; "host"; "oci:" for any layout;
	// "dockerfile:" for any build; or the start of a kernel's URL or path. It bounds
	// kubernetes.registry too. A policy that bounds egress allows builds, and wildcards
	// in containers.images, only if it lists them here.
	images?: [...string] @want("a list of registries") @example("images: [\"ghcr.io/acme\", \"host\"]")

	// The npm packages from which an agent may be installed, besides those of the
	// built-in presets. A name may hold "*" for any text.
	packages?: [...string] @want("a list of packages") @example("packages: [\"@acme/agent*\"]")

	// The targets that may be listed, built and run.
	targets?: [...#Target] @want("a list of targets") @example("targets: [\"gvisor\", \"firecracker\"]")

	// The waivers that may be used.
	waivers?: [...#Waiver] @want("a list of waivers") @example("waivers: []")

	// The host's directories within which a mount's source, a secret's file, an
	// included file or a workspace's root must lie, by its real path, each with the widest mode. They are absolute, below
	// "~/", or relative to the spec. "ro" also allows "copy".
	mounts?: {[string]: "ro" | "rw"} @want("a struct") @example("mounts: \"~/datasets\": \"ro\"")

	// A name here may hold "*" for any text. `brokered` and `hosts` go by a secret's
	// own name and by that of the variable it comes from.
	secrets: {
		// The only names that a secret, and the variable that it comes from, may have.
		names?: [...string] @want("a list of names") @example("names: [\"GITHUB_TOKEN\", \"ACME_*\"]")

		// The secrets whose value must never enter a sandbox.
		brokered: [...string] @want("a list of names") @example("brokered: [\"*_TOKEN\"]")

		// The only hosts to which a secret may be brokered. It must then be brokered,
		// and is sent only over verified TLS.
		hosts: {[string]: [...string]} @want("a struct") @example("hosts: GITHUB_TOKEN: [\"api.github.com\"]")
	} @want("a struct") @example("secrets: brokered: [\"*\"]")

	// Each limit here must be set, be at most this, and not be waived.
	limits: {
		cpus?:   number & >0  @want("a number of cores") @example("cpus: 8")
		memory?: string | int @want("a size") @example("memory: \"16GiB\"")
		pids?:   int & >0     @want("a whole number") @example("pids: 4096")
		disk?:   string | int @want("a size") @example("disk: \"100GiB\"")
		time?:   string       @want("a duration with a unit") @example("time: \"8h\"")

		// Of each run by itself.
		tokens?: int & >=1 & <=1_000_000_000_000 @want("a whole number from 1 to 1000000000000") @example("tokens: 5_000_000")

		// Limits that must be set and not waived, to any value.
		required: [..."cpus" | "memory" | "pids" | "disk" | "time" | "tokens"] @want("a list of limits") @example("required: [\"time\"]")
	} @want("a struct") @example("limits: {memory: \"16GiB\", required: [\"time\"]}")

	// Bounds on a spec's services. Every other field here holds for each service
	// too, as it does for the agent's sandbox.
	services: {
		// The most services that a spec may have.
		max?: int & >=0 & <=32 @want("a whole number from 0 to 32") @example("max: 4")

		// Whether a service may run as pretend root.
		root?: bool @want("true or false") @example("root: false")
	} @want("a struct") @example("services: max: 4")

	// Bounds on a spec's containers. `egress`, `denyHosts`, `images`, `limits` and
	// `services.root` hold for each container too.
	containers: {
		// The most that a spec may allow at once; with 0 it can have none. Without
		// this, containers count towards `services.max`.
		max?: int & >=0 & <=64 @want("a whole number from 0 to 64") @example("max: 8")

		// Whether their images may be pulled with the user's logins.
		login?: bool @want("true or false") @example("login: false")
	} @want("a struct") @example("containers: max: 8")

	// Has `review` and approval count any change of code or variables as wider while an
	// agent has a key, as `review --strict` does.
	strict: *false | bool @want("true or false") @example("strict: true")

	// Plain CUE, unified with the spec as it will run: with its presets, personal
	// grants and flags. docs/policy.md gives that value's shape. A field that this
	// would add to the spec is a violation, so mark optional ones with "?".
	spec?: _
}
