# OpenAI. The key comes from OPENAI_API_KEY.
# Recent reasoning models take `effort` beside tools only through the Responses API, and take no temperature.
model: gpt-5.4
api: openai-responses
effort: low
max_tokens: 16000
