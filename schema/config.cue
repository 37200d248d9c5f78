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

				// A program and its arguments, run without a shell in this file's
				// directory. It prints the value, within two minutes.
				command?: [...string] @want("a list of strings") @example("command: [\"gh\", \"auth\", \"token\"]")
			} @want("a struct") @example("from: command: [\"gh\", \"auth\", \"token\"]")

			// How long a value is good for. After that it is read again, for the
			// broker and for the sandbox's file. A variable keeps its first value.
			refresh?: string @want("a duration with a unit") @example("refresh: \"45m\"")
		}
	} @want("a struct") @example("secrets: GITHUB_TOKEN: from: command: [\"gh\", \"auth\", \"token\"]")
}
