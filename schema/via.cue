// What an agent's `via` adds to its preset, in the place of that one's hosts and credentials.
// ${url}, ${key}, ${model}, ${region} and ${project} stand for what the spec says there.
package schema

#Via: [string]: ["gateway" | "bedrock" | "vertex" | "chatgpt"]: {
	#Agent

	// What is added if the spec names a model, and whether it must.
	withModel?:  #Agent
	needsModel?: bool
}

// A gateway may be sent each vendor's requests, below its own path.
_gatewayRequests: [for vendor in [_anthropic, _openai, _google] for host in vendor.hosts for r in host.requests {r}]

#Via: claude: {
	gateway: {
		env: {ANTHROPIC_BASE_URL: "${url}", ANTHROPIC_AUTH_TOKEN: "${key}"}
		withModel: env: {
			ANTHROPIC_MODEL: "${model}"
			for size in ["HAIKU", "SONNET", "OPUS"] {"ANTHROPIC_DEFAULT_\(size)_MODEL": "${model}"}
		}
	}
	bedrock: {
		env: CLAUDE_CODE_USE_BEDROCK: "1"
		hosts: "bedrock-runtime.${region}.amazonaws.com": requests: [
			"POST /model/*/invoke", "POST /model/*/invoke-with-response-stream", "POST /model/*/count-tokens",
		]
		hosts: "bedrock.${region}.amazonaws.com": requests: ["GET /inference-profiles", "GET /inference-profiles/*"]
	}
	vertex: {
		env: {CLAUDE_CODE_USE_VERTEX: "1", CLOUD_ML_REGION: "${region}", ANTHROPIC_VERTEX_PROJECT_ID: "${project}"}
		hosts: "${endpoint}": requests: [
			for call in ["rawPredict", "streamRawPredict"] {"POST /v1/projects/${project}/locations/${region}/publishers/anthropic/models/*:\(call)"},
		]
	}
}

// With a provider of its own, Codex asks for no login and renews none.
_codexVia: {
	_url: string
	env: AGENT_MODEL_KEY: string
	files: "~/.codex/auth.json": #"{"auth_mode": "apikey", "OPENAI_API_KEY": "none"}"#
	files: "~/.codex/config.toml": """
		model_provider = "agentspec"
		\(_codexSettings)

		[model_providers.agentspec]
		name = "agentspec"
		base_url = "\(_url)"
		env_key = "AGENT_MODEL_KEY"
		wire_api = "responses"
		"""
}

#Via: codex: {
	gateway: {
		_codexVia & {_url: "${url}/v1", env: AGENT_MODEL_KEY: "${key}"}
		withModel: args: ["--model=${model}"]
	}

	// The same host serves the rest of the user's account.
	chatgpt: {
		_codexVia & {_url: "https://chatgpt.com/backend-api/codex", env: AGENT_MODEL_KEY: "${CHATGPT_LOGIN}"}
		hosts: "chatgpt.com": requests: [
			"POST /backend-api/codex/responses", "GET /backend-api/codex/responses",
			"POST /backend-api/codex/responses/compact", "GET /backend-api/codex/models",
		]
		credentials: CHATGPT_LOGIN: {hosts: ["chatgpt.com"], about: "a ChatGPT plan: press Enter to sign in to it"}
	}
}

#Via: gemini: gateway: {
	env: {GOOGLE_GEMINI_BASE_URL: "${url}", GEMINI_API_KEY: "${key}"}
	withModel: env: GEMINI_MODEL: "${model}"
}

#Via: opencode: gateway: {
	needsModel: true
	env: {
		AGENT_MODEL_KEY: "${key}"
		OPENCODE_CONFIG_CONTENT: """
			{
			  "instructions": ["~/.agentspec-note.md"],
			  "model": "gateway/${model}",
			  "small_model": "gateway/${model}",
			  "provider": {
			    "gateway": {
			      "npm": "@ai-sdk/openai-compatible",
			      "options": {"baseURL": "${url}/v1", "apiKey": "{env:AGENT_MODEL_KEY}"},
			      "models": {"${model}": {}}
			    }
			  }
			}
			"""
	}
}

#Via: aider: gateway: {
	needsModel: true
	env: {OPENAI_API_BASE: "${url}/v1", OPENAI_API_KEY: "${key}", AIDER_MODEL: "openai/${model}"}
}

#Via: copilot: gateway: {
	needsModel: true
	env: {COPILOT_PROVIDER_BASE_URL: "${url}/v1", COPILOT_PROVIDER_API_KEY: "${key}", COPILOT_MODEL: "${model}", COPILOT_OFFLINE: "true"}
}

#Via: pi: gateway: {
	needsModel: true
	args: ["--provider", "gateway", "--model", "${model}"]
	files: "~/.pi/agent/models.json": """
		{"providers": {"gateway": {"baseUrl": "${url}/v1", "api": "openai-completions", "apiKey": "${key}", "models": [{"id": "${model}"}]}}}
		"""
}
