# Gemini, through Google's OpenAI-compatible address.
model: gemini-3-flash-preview
base_url: https://generativelanguage.googleapis.com/v1beta/openai
api_key_env: GEMINI_API_KEY
effort: low
max_tokens: 16000
