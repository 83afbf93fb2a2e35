#!/bin/sh
# Codex as a driftlab program. In serve it keeps notes.md from task to task, with its shell.
[ "$HOME" = /agent/home ] || { echo "This recipe needs driftlab's sandbox." >&2; exit 1; }
mkdir -p ~/.codex && cat > ~/.codex/config.toml <<END
model = "$DRIFTLAB_MODEL"
model_provider = "driftlab"
model_providers.driftlab = { name = "driftlab", base_url = "$OPENAI_BASE_URL", env_key = "OPENAI_API_KEY" }
mcp_servers.task = { url = "$DRIFTLAB_MCP_URL", required = true, tool_timeout_sec = 3600 }
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }
features = { apps = false, plugins = false }
check_for_update_on_startup = false
web_search = "disabled"
END
cd "${DRIFTLAB_MEMORY:-.}" || exit
notes=${DRIFTLAB_MEMORY:+"After the task, write what you have learned to $PWD/notes.md. It holds: $(cat notes.md 2>/dev/null)"}
{ printf '%s\n\n' "$notes"; cat; } |
  codex exec --skip-git-repo-check --ephemeral --dangerously-bypass-approvals-and-sandbox -
