// The agents' presets. Each allows the model's API and no telemetry.
// Paths are exact: a "*" stands only for a model's name or a version.
package schema

_anthropic: {
	hosts: "api.anthropic.com": requests: ["POST /v1/messages", "POST /v1/messages/count_tokens", "GET /v1/models", "GET /v1/models/*"]
	credentials: ANTHROPIC_API_KEY: {hosts: ["api.anthropic.com"], prefix: "sk-ant-api", about: "an Anthropic API key"}
}

// Responses come by POST, or by a WebSocket.
_openai: {
	hosts: "api.openai.com": requests: [
		"POST /v1/responses", "GET /v1/responses", "POST /v1/responses/compact", "POST /v1/responses/input_tokens",
		"POST /v1/chat/completions", "GET /v1/models", "GET /v1/models/*",
	]
	credentials: OPENAI_API_KEY: {hosts: ["api.openai.com"], prefix: "sk-", about: "an OpenAI API key"}
}

_google: {
	hosts: "generativelanguage.googleapis.com": requests: [
		for version in ["v1", "v1beta", "v1alpha"]
		for request in [
			"POST /\(version)/models/*:generateContent", "POST /\(version)/models/*:streamGenerateContent",
			"POST /\(version)/models/*:countTokens", "POST /\(version)/models/*:batchEmbedContents",
			"GET /\(version)/models", "GET /\(version)/models/*",
		] {request},
	]
	credentials: GEMINI_API_KEY: {hosts: ["generativelanguage.googleapis.com"], prefix: "AIza", about: "a Gemini API key"}
}

_openrouter: {
	hosts: "openrouter.ai": requests: ["POST /api/v1/chat/completions", "GET /api/v1/models"]
	credentials: OPENROUTER_API_KEY: {hosts: ["openrouter.ai"], prefix: "sk-or-", about: "an OpenRouter API key"}
}

_anyProvider: _anthropic & _openai & _google & _openrouter

// The hooks with which an agent reports its turns. Agents take some statuses for an order to stop, so these always exit 0.
_report: {for activity in ["working", "waiting"] {(activity): "'${guest}' report \(activity) --hook || true"}}

// Claude Code, Codex and Gemini CLI all list their hooks in this form.
_working: #""hooks": [{"type": "command", "command": "\#(_report.working)"}]"#
_waiting: #""hooks": [{"type": "command", "command": "\#(_report.waiting)"}]"#

#Agents: [string]: #Agent

#Agents: claude: {
	let start = ["claude", "--dangerously-skip-permissions"]
	commands: {
		interactive: start
		headless: [for word in start {word}, "${args}", "--print", "--", "${prompt}"]
		resume: [for word in start {word}, "--resume=${conversation}"] // --continue overlooks those begun with --print
		resumeHeadless: [for word in resume {word}, "${args}", "--print", "--", "${prompt}"]
	}
	conversations: "~/.claude/projects/*/*.jsonl"
	note: files: ["~/.claude/rules/agentspec.md", "~/.claude/CLAUDE.md"]
	env: {
		IS_SANDBOX:                               "1" // or it refuses to skip permissions as root
		CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
		DISABLE_AUTOUPDATER:                      "1"
		DISABLE_INSTALLATION_CHECKS:              "1"
		DISABLE_TELEMETRY:                        "1"
		ENABLE_CLAUDEAI_MCP_SERVERS:              "false"
	}
	env: CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
	files: "~/.claude.json": """
		{
		  "hasCompletedOnboarding": true,
		  "lastOnboardingVersion": "999.0.0",
		  "customApiKeyResponses": {"approved": ["${ANTHROPIC_API_KEY:20}"], "rejected": []},
		  "projects": {"${workspace}": {"hasTrustDialogAccepted": true, "hasCompletedProjectOnboarding": true, "hasClaudeMdExternalIncludesApproved": true}}
		}
		"""

	// Its own sandbox does not nest, and an offer of another renderer can restart it without its flags.
	files: "~/.claude/settings.json": """
		{
		  "skipDangerousModePermissionPrompt": true,
		  "enableAllProjectMcpServers": true,
		  "sandbox": {"enabled": false},
		  "tui": "default",
		  "hooks": {
		    "SessionStart": [{"matcher": "startup|resume|clear", \(_waiting)}],
		    "UserPromptSubmit": [{\(_working)}],
		    "PreToolUse": [{\(_working)}],
		    "PostToolUse": [{"matcher": "AskUserQuestion|ExitPlanMode", \(_working)}],
		    "Notification": [{"matcher": "permission_prompt|elicitation_dialog|agent_needs_input|idle_prompt", \(_waiting)}],
		    "Stop": [{\(_waiting)}],
		    "StopFailure": [{\(_waiting)}]
		  }
		}
		"""

	hosts: "api.anthropic.com": requests: [
		for r in _anthropic.hosts["api.anthropic.com"].requests {r},
		"POST /v1/messages/evaluate_safeguards",

		// An organisation's policy, and whether that allows fast mode.
		"GET /api/claude_code/policy_limits", "GET /api/claude_code/settings", "GET /api/claude_code_penguin_mode",

		// A subscription's plan and limits.
		"GET /api/oauth/profile", "GET /api/oauth/usage", "GET /api/claude_cli_profile",

		// Whether the API can be reached, and whether its tool may fetch from a site.
		"GET /api/hello", "HEAD /api/hello", "GET /api/web/domain_info",
	]
	credentials: _anthropic.credentials
	credentials: CLAUDE_CODE_OAUTH_TOKEN: {hosts: ["api.anthropic.com"], prefix: "sk-ant-oat", about: "a subscription's token, from  claude setup-token"}
	install: {
		npm:     "@anthropic-ai/claude-code"
		program: "claude"
		builds: {
			"linux/amd64":      "\(npm)-linux-x64"
			"linux/arm64":      "\(npm)-linux-arm64"
			"linux/amd64/musl": "\(npm)-linux-x64-musl"
			"linux/arm64/musl": "\(npm)-linux-arm64-musl"
		}
	}
}

_codexSettings: """
	check_for_update_on_startup = false

	[analytics]
	enabled = false

	# These fetch from hosts that are not allowed, or outlive the terminal.
	[features]
	api_key_model_discovery = false
	daemon_auto_start = false
	plugins = false

	[projects."${workspace}"]
	trust_level = "trusted"
	"""

#Agents: codex: {
	let bypass = "--dangerously-bypass-approvals-and-sandbox"
	let hooks = "--dangerously-bypass-hook-trust"
	commands: {
		interactive: ["codex", bypass, hooks]
		headless: ["codex", "exec", bypass, hooks, "${args}", "--", "${prompt}"]
		resume: ["codex", "resume", "--last", "--include-non-interactive", bypass, hooks]
		resumeHeadless: ["codex", "exec", "resume", "--last", bypass, hooks, "${args}", "--", "${prompt}"]
	}
	conversations: "~/.codex/sessions/*/*/*/*.jsonl"
	note: {files: ["~/.codex/AGENTS.md", "~/.codex/AGENTS.override.md"], onlyLast: true}
	files: "~/.codex/config.toml": _codexSettings

	files: "~/.codex/hooks.json": """
		{
		  "hooks": {
		    "UserPromptSubmit": [{\(_working)}],
		    "PreToolUse": [{\(_working)}],
		    "Stop": [{\(_waiting)}],
		    "Interrupt": [{\(_waiting)}]
		  }
		}
		"""

	// The variable alone leaves it logged out.
	files: "~/.codex/auth.json": #"{"auth_mode": "apikey", "OPENAI_API_KEY": "${OPENAI_API_KEY}"}"#
	_openai
	install: {
		npm:     "@openai/codex"
		program: "vendor/*/bin/codex"
		builds: {"linux/amd64": "\(npm)-linux-x64", "linux/arm64": "\(npm)-linux-arm64"}
	}
}

#Agents: gemini: {
	commands: {
		interactive: ["gemini", "--approval-mode=yolo"]
		headless: [for word in interactive {word}, "--prompt=${prompt}"]
		resume: [for word in interactive {word}, "--resume=latest"]
		resumeHeadless: [for word in resume {word}, "--prompt=${prompt}"]
	}
	conversations: "~/.gemini/tmp/*/chats/*"
	env: GEMINI_CLI_TRUST_WORKSPACE: "true"
	files: "~/.gemini/settings.json": """
		{
		  "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}},
		  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
		  "privacy": {"usageStatisticsEnabled": false},
		  "hooksConfig": {"notifications": false},
		  "hooks": {
		    "SessionStart": [{\(_waiting)}],
		    "BeforeAgent": [{\(_working)}],
		    "BeforeTool": [{\(_working)}],
		    "Notification": [{\(_waiting)}],
		    "AfterTool": [{"matcher": "ask_user", \(_working)}],
		    "AfterAgent": [{\(_waiting)}]
		  }
		}
		"""

	// It reads an extension's instructions as well as the user's.
	note: files: ["~/.gemini/extensions/agentspec/GEMINI.md", "~/.gemini/GEMINI.md"]
	files: "~/.gemini/extensions/agentspec/gemini-extension.json": #"{"name": "agentspec", "version": "1.0.0"}"#
	_google
	install: {npm: "@google/gemini-cli", program: "bundle/gemini.js", needs: ["node"]}
}

#Agents: opencode: {
	commands: {
		interactive: ["opencode", "--auto"]
		headless: ["opencode", "run", "--auto", "${args}", "--", "${prompt}"]
		resume: ["opencode", "--auto", "--continue"]
		resumeHeadless: ["opencode", "run", "--auto", "--continue", "${args}", "--", "${prompt}"]
	}
	conversations: "~/.local/share/opencode/opencode*.db"
	env: {
		OPENCODE_DISABLE_AUTOUPDATE:      "true"
		OPENCODE_DISABLE_DEFAULT_PLUGINS: "true"
		OPENCODE_DISABLE_LSP_DOWNLOAD:    "true"
		OPENCODE_DISABLE_MODELS_FETCH:    "true"
	}

	// A global AGENTS.md would hide the user's ~/.claude/CLAUDE.md, and a file of settings may be the user's own.
	note: files: ["~/.agentspec-note.md"]
	env: OPENCODE_CONFIG_CONTENT: #"{"instructions": ["~/.agentspec-note.md"]}"#

	// Its own free models are at a host that is not allowed.
	files: "~/.config/opencode/opencode.json": """
		{
		  "share": "disabled",
		  "disabled_providers": ["opencode"]
		}
		"""

	// Its hooks are plugins. A subagent has a session of its own, whose end is not that of the turn.
	files: "~/.config/opencode/plugins/agentspec.js": """
		import { spawnSync } from "node:child_process"

		const report = (activity, event) =>
		  void spawnSync("${guest}", ["report", activity, "--hook"], { input: JSON.stringify(event) })

		export const Agentspec = async () => {
		  const subagents = new Set()
		  let answer = ""
		  report("waiting", {})
		  return {
		    "chat.message": async ({ sessionID }, { parts }) => {
		      if (subagents.has(sessionID)) return
		      answer = ""
		      report("working", { prompt: parts.find((part) => part.type === "text" && !part.synthetic)?.text })
		    },
		    "tool.execute.before": async ({ tool }, { args }) => report("working", { tool_name: tool, tool_input: args }),
		    "experimental.text.complete": async ({ sessionID }, { text }) => {
		      if (!subagents.has(sessionID)) answer = text
		    },
		    event: async ({ event: { type, properties } }) => {
		      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id)
		      if (type === "question.asked") report("waiting", { message: properties.questions?.[0]?.question })
		      if (type === "question.replied") report("working", {})
		      if (type === "session.status" && properties.status.type === "idle" && !subagents.has(properties.sessionID)) {
		        report("waiting", { message: answer })
		      }
		    },
		  }
		}
		"""

	// Unless it seems to be there, it fetches its library for plugins at each start.
	files: "~/.config/opencode/node_modules/.keep": ""
	files: "~/.config/opencode/package-lock.json":  #"{"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}"#
	_anyProvider
	install: {
		npm:     "opencode-ai"
		program: "bin/opencode"
		builds: {
			"linux/amd64":      "opencode-linux-x64-baseline"
			"linux/arm64":      "opencode-linux-arm64"
			"linux/amd64/musl": "opencode-linux-x64-baseline-musl"
			"linux/arm64/musl": "opencode-linux-arm64-musl"
		}
	}
}

#Agents: aider: {
	version: "0.86.2"
	commands: {
		interactive: ["aider", "--yes-always"]
		headless: [for word in interactive {word}, "--no-pretty", "--no-fancy-input", "--message=${prompt}"]
		resume: [for word in interactive {word}, "--restore-chat-history"]
		resumeHeadless: [for word in headless {word}, "--restore-chat-history"]
	}

	// Its histories would otherwise lie in the workspace, and become part of the diff.
	env: {
		AIDER_ANALYTICS:              "false"
		AIDER_CHECK_UPDATE:           "false"
		AIDER_GITIGNORE:              "false"
		AIDER_SHOW_MODEL_WARNINGS:    "false"
		AIDER_SHOW_RELEASE_NOTES:     "false"
		LITELLM_LOCAL_MODEL_COST_MAP: "True"
	}
	files: "~/.aider.conf.yml": """
		chat-history-file: "${home}/.aider.chat.history.md"
		input-history-file: "${home}/.aider.input.history"
		read: ["${home}/.agentspec-note.md"]
		notifications: true
		notifications-command: "'${guest}' report waiting"
		"""
	note: files: ["~/.agentspec-note.md"]
	_anyProvider
	install: {
		needs: ["python3"]
		run: ["python3 -m venv /opt/aider && /opt/aider/bin/pip install --no-cache-dir aider-chat==${version} && mkdir -p /usr/local/bin && ln -s /opt/aider/bin/aider /usr/local/bin/"]
		egress: presets: ["pypi"]
	}
}

#Agents: copilot: {
	commands: {
		interactive: ["copilot", "--allow-all", "--no-auto-update", "--disable-client-telemetry", "--disable-builtin-mcps", "--no-remote-export"]
		headless: [for word in interactive {word}, "--prompt=${prompt}"]
		resume: [for word in interactive {word}, "--continue"]
		resumeHeadless: [for word in resume {word}, "--prompt=${prompt}"]
	}
	conversations: "~/.copilot/session-state/*/events.jsonl"
	note: files: ["~/.copilot/instructions/agentspec.instructions.md", "~/.copilot/copilot-instructions.md"]
	files: "~/.copilot/config.json": #"{"trustedFolders": ["${workspace}"]}"#
	files: "~/.copilot/hooks/agentspec.json": """
		{
		  "version": 1,
		  "hooks": {
		    "userPromptSubmitted": [{"type": "command", "bash": "\(_report.working)"}],
		    "preToolUse": [{"type": "command", "bash": "\(_report.working)"}],
		    "agentStop": [{"type": "command", "bash": "\(_report.waiting)"}]
		  }
		}
		"""
	let api = ["api.githubcopilot.com", for plan in ["individual", "business", "enterprise"] {"api.\(plan).githubcopilot.com"}]

	// The token may be good for repositories too, so GitHub's own tools are left out.
	hosts: {
		for host in api {
			(host): requests: [
				"GET /models", "GET /models/*", "POST /models/session", "POST /models/session/intent",
				"GET /agents/swe/internal/memory/*/enabled",
				"POST /chat/completions", "GET /responses", "POST /responses", "POST /v1/messages", "POST /v1/messages/count_tokens",
			]
		}
		"api.github.com": requests: ["GET /user", for page in ["user", "managed_settings", "team_customizations"] {"GET /copilot_internal/\(page)"}]
	}
	credentials: COPILOT_GITHUB_TOKEN: {
		hosts: [for host in api {host}, "api.github.com"]
		prefix:  "github_pat_"
		checked: true
		about:   "a fine-grained GitHub token with the permission Copilot Requests"
	}
	install: {
		npm:     "@github/copilot"
		program: "copilot"
		builds: {
			"linux/amd64":      "\(npm)-linux-x64"
			"linux/arm64":      "\(npm)-linux-arm64"
			"linux/amd64/musl": "\(npm)-linuxmusl-x64"
			"linux/arm64/musl": "\(npm)-linuxmusl-arm64"
		}
	}
}

#Agents: pi: {
	commands: {
		interactive: ["pi", "--approve"]
		headless: ["pi", "--approve", "--print", "${args}", "--", "${prompt}"]
		resume: ["pi", "--approve", "--continue"]
		resumeHeadless: ["pi", "--approve", "--continue", "--print", "${args}", "--", "${prompt}"]
	}
	conversations: "~/.pi/agent/sessions/*/*.jsonl"
	note: files: ["~/.pi/agent/APPEND_SYSTEM.md", "~/.pi/agent/AGENTS.md"]

	// Offline, it also downloads neither fd nor rg.
	env: {PI_OFFLINE: "1", PI_TELEMETRY: "0"}
	files: "~/.pi/agent/settings.json": #"{"defaultProjectTrust": "always", "collapseChangelog": true}"#

	// Its hooks are extensions.
	files: "~/.pi/agent/extensions/agentspec.js": """
		import { spawnSync } from "node:child_process"

		const report = (activity, event) =>
		  void spawnSync("${guest}", ["report", activity, "--hook"], { input: JSON.stringify(event) })

		export default function (pi) {
		  let answer = ""
		  pi.on("session_start", () => report("waiting", {}))
		  pi.on("before_agent_start", ({ prompt }) => report("working", { prompt }))
		  pi.on("tool_execution_start", ({ toolName, args }) => report("working", { tool_name: toolName, tool_input: args }))
		  pi.on("turn_end", ({ message }) => {
		    answer = message.content?.findLast?.((part) => part.type === "text")?.text ?? ""
		  })
		  pi.on("agent_settled", () => report("waiting", { message: answer }))
		}
		"""
	_anyProvider
	install: {
		npm:     "@earendil-works/pi-coding-agent"
		program: "dist/bundle/cli.js"
		needs: ["node"]
		with: ["jiti", "quickjs-wasi", "@silvia-odwyer/photon-node"] // The rest are in its bundle.
	}
}
