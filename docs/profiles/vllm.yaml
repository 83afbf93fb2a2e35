# vllm serve Qwen/Qwen3-8B --enable-auto-tool-choice --tool-call-parser hermes --reasoning-parser qwen3
model: Qwen/Qwen3-8B
base_url: http://127.0.0.1:8000/v1
temperature: 0.6
max_tokens: 4096
concurrency: 64
extra_body:
  chat_template_kwargs: {enable_thinking: false}
