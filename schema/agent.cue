// What a spec's `agent` and config.cue's `agents` can say. The presets in
// agents.cue have the same form. Beside a preset of the same name, each entry
// of env, files, hosts and credentials is added, and any other field replaces.
package schema

#Agent: {
	// A preset: claude, codex, gemini, opencode, aider, copilot or pi. Any other name
	// is an agent of your own, and needs `commands`.
	name?: string @want("a string") @example("name: \"claude\"")

	// The version to install. For a package from npm it may be a tag; by default it
	// is the latest when agent.lock is written.
	version?: string @want("a string") @example("version: \"2.1.358\"")

	// More arguments, for each of its commands.
	args?: [...string] @want("a list of strings") @example("args: [\"--model\", \"opus\"]")

	// Another way to its model than the vendor's own API: exactly one of these. It takes
	// the place of the preset's hosts and credentials.
	via?: {
		// A gateway, or a server of local models, that speaks the agent's API.
		gateway?: {
			// Its address, without "/v1". It may be private, or on this machine.
			// An agent of your own gets it as "${url}" in its `env`, `files` and `args`.
			url!: string @want("a URL") @example("url: \"http://localhost:11434\"")

			// The name of the secret that holds its key, if it wants one: a variable of the
			// host, or a name in config.cue's `secrets`. Its placeholder is "${key}".
			key?: string @want("a variable's name") @example("key: \"GATEWAY_KEY\"")

			// The model to ask for, which is "${model}". opencode, aider, copilot and pi need one.
			model?: string @want("a string") @example("model: \"qwen3-coder\"")
		} @want("a struct") @example("gateway: url: \"https://llm.corp.example\"")

		// Amazon Bedrock, for claude. The proxy signs, as for `aws`.
		bedrock?: {
			// The region.
			region!: string @want("a region") @example("region: \"us-east-1\"")

			// The profile whose keys are used. The default is what the AWS CLI would use.
			profile?: string @want("a name") @example("profile: \"dev\"")
		} @want("a struct") @example("bedrock: region: \"us-east-1\"")

		// Google's Vertex AI, for claude. The proxy adds a token, as for `gcloud`.
		vertex?: {
			// The project's ID.
			project!: string @want("a project's ID") @example("project: \"acme-dev\"")

			// The region, or "global".
			region: *"global" | string @want("a region") @example("region: \"us-east5\"")
		} @want("a struct") @example("vertex: project: \"acme-dev\"")

		// A ChatGPT plan, for codex. That is the default for a user who has signed in to one
		// with `agentspec login codex`, and has no OPENAI_API_KEY.
		chatgpt?: {} @want("an empty struct") @example("chatgpt: {}")
	} @want("a struct") @example("via: bedrock: region: \"us-east-1\"")

	// How it is started so that it asks for nothing. The word "${args}" stands
	// for `args`, which otherwise come last.
	commands?: {
		// For `run`.
		interactive!: [...string] @want("a list of strings") @example("interactive: [\"acme\", \"--yes\"]")

		// For `run --prompt`, whose text replaces "${prompt}".
		headless?: [...string] @want("a list of strings") @example("headless: [\"acme\", \"--yes\", \"--task=${prompt}\"]")

		// For `run --resume`. "${conversation}" is the name of the newest of
		// `conversations`, less its extension.
		resume?: [...string] @want("a list of strings") @example("resume: [\"acme\", \"--yes\", \"--continue\"]")

		// For `run --resume --prompt`.
		resumeHeadless?: [...string] @want("a list of strings") @example("resumeHeadless: [\"acme\", \"--continue\", \"--task=${prompt}\"]")
	} @want("a struct") @example("commands: interactive: [\"acme\", \"--yes\"]")

	// Where it saves conversations, as a pattern below "~/". While nothing matches,
	// `run --resume` starts a new one.
	conversations?: string @want("a pattern") @example("conversations: \"~/.acme/chats/*\"")

	// Variables, below the spec's own `env`. The value "${NAME}" is the placeholder of the credential NAME.
	env?: {[string]: string} @want("a struct of strings") @example("env: ACME_TELEMETRY: \"off\"")

	// Settings to put in the sandbox's home, unless they are there. In the text,
	// ${workspace} and ${home} are those paths, and ${guest} is that of the program
	// that reports turns. ${NAME} is the placeholder of the credential NAME, and
	// ${NAME:20} its last 20 characters. Each is escaped for a double-quoted string
	// of JSON, TOML or YAML.
	files?: {[string]: string} @want("a struct of strings") @example("files: \"~/.acme.toml\": \"trusted = true\"")

	// Where it gets the note that tells it of its sandbox.
	note?: {
		// Files below "~/" that it reads as instructions. The note goes into the first that
		// no mount or cache covers, after any text that is there. With [], it gets no note.
		files!: [...string] @want("a list of paths") @example("files: [\"~/.acme/rules/sandbox.md\"]")

		// Whether it reads only the last of them that has text. The note then comes
		// with a copy of a mounted file that it would hide.
		onlyLast?: bool @want("true or false") @example("onlyLast: true")
	} @want("a struct") @example("note: files: [\"~/.acme/rules/sandbox.md\"]")

	// Its API, as in egress.hosts.
	hosts?: #Egress.hosts @want("a struct") @example("hosts: \"api.acme.example\": {}")

	// Brokered secrets, by the variable that it reads. It needs one of them: from
	// config.cue's `secrets`, the host's variable, or `agentspec login`.
	credentials?: {
		[string]: {
			// The hosts that get the real value.
			hosts!: [...string] @want("a list of hosts") @example("hosts: [\"api.acme.example\"]")

			// How its values start, so that `login` can tell the kinds apart.
			prefix?: string @want("a string") @example("prefix: \"acme-\"")

			// Whether the placeholder starts with the prefix too, for an agent that checks.
			checked?: bool @want("true or false") @example("checked: true")

			// What it is, as `login` asks for it.
			about?: string @want("a string") @example("about: \"an API key\"")
		}
	} @want("a struct") @example("credentials: ACME_KEY: hosts: [\"api.acme.example\"]")

	// How it is added to an image that lacks it. With {}, it never is.
	install?: {
		// A package, which the host fetches without its dependencies from your own npm
		// registry. None of its scripts is run, and the image needs no npm.
		npm?: string @want("a package's name") @example("npm: \"@acme/agent\"")

		// The optional dependency that is fetched in its place, by platform. Without
		// an entry of its own, an image with musl gets the ordinary build.
		builds?: {
			["linux/amd64" | "linux/arm64" | "linux/amd64/musl" | "linux/arm64/musl"]: string
		} @want("a struct of strings") @example("builds: \"linux/amd64\": \"@acme/agent-linux-x64\"")

		// Those of its dependencies that it cannot do without. The package must name the
		// exact version of each, and none may have dependencies of its own.
		with?: [...string] @want("a list of packages") @example("with: [\"jiti\"]")

		// The executable within what is fetched. It may hold "*".
		program?: string @want("a path") @example("program: \"bin/acme\"")

		// Or else lines for sh, as in `setup`. "${version}" is replaced.
		run?: [...string] @want("a list of strings") @example("run: [\"npm install -g @acme/agent@${version}\"]")

		// What those lines may reach.
		egress?: #Egress @want("a struct") @example("egress: presets: [\"npm\"]")

		// Programs that the image must have.
		needs?: [...string] @want("a list of strings") @example("needs: [\"node\"]")
	} @want("a struct") @example("install: {npm: \"@acme/agent\", program: \"bin/acme\"}")
}
