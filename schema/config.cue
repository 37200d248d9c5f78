// The user's own config.cue, in agentspec's configuration directory. Unlike a
// spec it is trusted, and never reaches an artifact.
package schema

#Config: {
	// Where a secret of this name comes from, in any spec that asks for it and
	// whatever that spec says. The spec's use of it still needs approval.
	secrets: {
		[string]: {
			// Exactly one of these.
			from!: {
				// A variable of the host.
				env?: string @want("a string") @example("env: \"ACME_TOKEN\"")

				// A file: absolute, below "~/", or relative to this one.
				file?: string @want("a string") @example("file: \"~/.acme/token\"")

				// An env file, named like `file`, that has a variable of the secret's name.
				dotenv?: string @want("a string") @example("dotenv: \"~/.acme/env\"")

				// A program and its arguments, run without a shell in this file's
				// directory. It prints the value, within two minutes.
				command?: [...string] @want("a list of strings") @example("command: [\"gh\", \"auth\", \"token\"]")
			} @want("a struct") @example("from: command: [\"gh\", \"auth\", \"token\"]")

			// How long a value is good for. After that it is read again, for the
			// broker and for the sandbox's file. A variable keeps its first value.
			refresh?: string @want("a duration with a unit") @example("refresh: \"45m\"")
		}
	} @want("a struct") @example("secrets: GITHUB_TOKEN: from: command: [\"gh\", \"auth\", \"token\"]")

	// What you add to every spec, for `run` and `trust`.
	grants: #Grants @want("a struct") @example("grants: mounts: \"~/.claude/CLAUDE.md\": source: \"~/.claude/CLAUDE.md\"")

	// What you add to the specs in or below a directory: absolute, or below "~/".
	repos: {[string]: #Grants} @want("a struct") @example("repos: \"~/src/app\": egress: hosts: \"wiki.corp.example\": {}")

	// Agents of your own for `run --agent`, and your changes to any other. Here,
	// `args` come after the spec's.
	agents: {[string]: #Agent} @want("a struct") @example("agents: claude: args: [\"--model\", \"opus\"]")

	// Copies your own instructions, skills, commands and settings for a built-in agent
	// into each run. Logins, histories and keys are left out. It needs approval.
	copyAgentSettings: *false | bool @want("true or false") @example("copyAgentSettings: true")

	// The npm registry from which agents are added to images, if you have no npm to name
	// one. "lock" takes the one that a repository's agent.lock records, and so lets each
	// repository choose what runs as its agent.
	npmRegistry?: "lock" | =~"^https?://[^@]+$" @want("a URL without a login, or \"lock\"") @example("npmRegistry: \"https://npm.corp.example\"")

	// Whose mirrors the presets go, npm and conda use. With "own", one that you have
	// set for your own tools takes the place of the one in agent.lock, and needs approval.
	mirrors: *"own" | "lock" @want("\"own\" or \"lock\"") @example("mirrors: \"lock\"")

	// What a sandbox's output may do at your terminal.
	terminal: {
		// Let it write your clipboard and ask for it, as with OSC 52. Otherwise
		// those sequences are left out. Pipes and files always get every byte.
		clipboard: *false | bool @want("true or false") @example("clipboard: true")
	} @want("a struct") @example("terminal: clipboard: true")

	// How you are told that an agent's turn has ended, or that a request was denied.
	notify: {
		// Ring the bell and send a notification, at the terminal that shows the run.
		terminal: *true | bool @want("true or false") @example("terminal: false")

		// A program and its arguments, run without a shell in this file's directory.
		// It gets AGENTSPEC_EVENT, AGENTSPEC_RUN, AGENTSPEC_WORKSPACE, AGENTSPEC_TITLE
		// and AGENTSPEC_MESSAGE as variables, and has ten seconds.
		command?: [...string] @want("a list of strings") @example("command: [\"./notify.sh\"]")
	} @want("a struct") @example("notify: terminal: false")
}

// Each field is as in a spec, and passes the same checks and approval. A mount,
// a secret or a variable replaces the spec's of the same name. Relative paths
// start at this file.
#Grants: {
	env:     {[string]: string} @want("a struct of strings") @example("env: EDITOR: \"vim\"")
	mounts:  #Mounts @want("a struct") @example("mounts: \"~/.claude/skills\": source: \"~/.claude/skills\"")
	secrets: #Secrets @want("a struct") @example("secrets: GITHUB_TOKEN: broker: hosts: [\"api.github.com\"]")
	egress:  #Egress  @want("a struct") @example("egress: hosts: \"api.example.org\": {}")
	git?:    #Git     @want("a struct") @example("git: \"github.com/acme/*\": {}")
	aws?:    #AWS     @want("a struct") @example("aws: {services: [\"s3\"], regions: [\"eu-west-1\"]}")
	gcloud?: #GCloud  @want("a struct") @example("gcloud: hosts: \"storage.googleapis.com\": {}")
}
