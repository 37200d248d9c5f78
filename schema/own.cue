// What config.cue's copyAgentSettings copies of each agent's files, by their paths below the home.
package schema

#Own: [string]: {
	// Files and directories that are copied as they are.
	copied: [...string]

	// Files of JSON, TOML or YAML that go below the preset's own. Each lists what is left out of it besides
	// keys: what logs in, leads to another host, runs on the user's machine only, or would bring a dialog back.
	merged: [string]: [...string]
}

#Own: claude: {
	copied: [for name in ["CLAUDE.md", "rules", "skills", "commands", "agents", "output-styles", "hooks", "keybindings.json"] {".claude/\(name)"}]
	merged: ".claude/settings.json": [
		"apiKeyHelper", "aws*", "gcp*", "otel*", "forceLogin*", "enabledPlugins", "extraKnownMarketplaces", "sandbox", "disableAllHooks",
		"permissions.ask", "permissions.defaultMode", "permissions.disable*", "permissions.additionalDirectories",
		"env.ANTHROPIC_*_URL", "env.ANTHROPIC_CUSTOM_HEADERS", "env.ANTHROPIC_VERTEX_*", "env.CLAUDE_CODE_USE_*", "env.CLAUDE_CONFIG_DIR",
		"env.AWS_*", "env.GOOGLE_*", "env.CLOUD_ML_REGION", "env.OTEL_*", "env.*TELEMETRY*", "env.*_PROXY", "env.*_proxy", "env.*CERT*",
		"env.PATH", "env.HOME",
	]
}

#Own: codex: {
	copied: [".codex/AGENTS.md", ".codex/prompts", ".codex/skills", ".agents/skills"]
	merged: ".codex/hooks.json": []
	merged: ".codex/config.toml": [
		"model_provider*", "*base_url", "profile*", "projects", "mcp_*", "plugins", "marketplaces", "otel", "notify", "forced_*",
		"cli_auth_*", "approval*", "sandbox_*", "shell_environment_policy", "hooks.state", "log_dir", "sqlite_home",
	]
}

#Own: gemini: {
	copied: [".gemini/GEMINI.md", ".gemini/commands", ".gemini/skills", ".gemini/agents", ".agents/skills"]
	merged: ".gemini/settings.json": ["security", "mcp*", "telemetry", "ide", "tools.sandbox", "general.defaultApprovalMode", "hooksConfig"]
}

#Own: opencode: {
	copied: [for name in ["AGENTS.md", "agent", "agents", "command", "commands", "skill", "skills", "themes"] {".config/opencode/\(name)"}]
	merged: ".config/opencode/opencode.json": ["provider", "mcp", "plugin", "permission", "server", "enterprise"]
}

#Own: aider: merged: ".aider.conf.yml": ["*-api-*", "api-key", "set-env", "env-file", "read", "*-file"]

#Own: copilot: {
	copied: [for name in ["copilot-instructions.md", "instructions", "agents", "skills"] {".copilot/\(name)"}]
	merged: ".copilot/settings.json": ["enabledPlugins", "extraKnownMarketplaces", "disableAllHooks"]
}

#Own: pi: {
	copied: [
		for name in ["AGENTS.md", "SYSTEM.md", "APPEND_SYSTEM.md", "skills", "prompts", "themes", "extensions", "keybindings.json"] {".pi/agent/\(name)"},
		".agents/skills",
	]
	merged: ".pi/agent/settings.json": ["packages", "sessionDir", "httpProxy", "shellPath"]
}
