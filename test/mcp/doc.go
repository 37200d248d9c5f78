// Package mcp tests the MCP server with the Go SDK's client. test/conformance/agents has the TypeScript SDK's, and Claude Code.
package mcp
