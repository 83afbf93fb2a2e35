# OpenRouter. It reports the cost of each call.
model: qwen/qwen3-32b
base_url: https://openrouter.ai/api/v1
api_key_env: OPENROUTER_API_KEY
max_tokens: 8000
extra_body:
  provider: {require_parameters: true}                  # no route that would ignore a setting
  plugins: [{id: context-compression, enabled: false}]  # overflow is an outcome, not a shortened prompt
