# Anthropic. The key comes from ANTHROPIC_API_KEY, and prompts are cached for five minutes.
# Older models take a budget in place of `adaptive`, such as `thinking: 4096`, and no `effort`.
model: claude-opus-4-7
api: anthropic
thinking: adaptive
effort: low
max_tokens: 32000
