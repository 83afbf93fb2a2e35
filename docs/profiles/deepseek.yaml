# DeepSeek. It ignores temperature while it thinks.
model: deepseek-v4-pro
base_url: https://api.deepseek.com
api_key_env: DEEPSEEK_API_KEY
extra_body:
  thinking: {type: enabled}   # or disabled
