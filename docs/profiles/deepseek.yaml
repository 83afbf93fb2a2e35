# DeepSeek. It ignores temperature while it thinks.
model: deepseek-chat
base_url: https://api.deepseek.com
api_key_env: DEEPSEEK_API_KEY
extra_body:
  thinking: {type: enabled}   # or disabled
