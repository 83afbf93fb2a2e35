#!/bin/sh
# Claude Code as a driftlab program. In serve it keeps notes.md from task to task, with its shell.
[ "$HOME" = /agent/home ] || { echo "This recipe needs driftlab's sandbox." >&2; exit 1; }
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 CLAUDE_CODE_DISABLE_AUTO_MEMORY=1
export MCP_CONNECTION_NONBLOCKING=false MCP_TIMEOUT=120000 MCP_CONNECT_TIMEOUT_MS=120000
cd "${DRIFTLAB_MEMORY:-.}" || exit
notes=${DRIFTLAB_MEMORY:+"After the task, write what you have learned to $PWD/notes.md. It holds: $(cat notes.md 2>/dev/null)"}
{ printf '%s\n\n' "$notes"; cat; } | claude -p --bare --model "$DRIFTLAB_MODEL" --no-session-persistence \
  --strict-mcp-config --mcp-config "{\"mcpServers\": {\"task\": {\"type\": \"http\", \"url\": \"$DRIFTLAB_MCP_URL\"}}}" \
  --tools "${DRIFTLAB_MEMORY:+Bash}" --allowedTools mcp__task Bash
