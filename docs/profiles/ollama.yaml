# OLLAMA_CONTEXT_LENGTH=32768 ollama serve
# Ollama drops old messages without a word when a prompt is too long. `context_tokens` makes that show.
model: qwen3:8b
base_url: http://127.0.0.1:11434/v1
context_tokens: 32768
max_tokens: 4096
concurrency: 1
