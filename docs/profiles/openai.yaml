# OpenAI. The key comes from OPENAI_API_KEY.
# Recent reasoning models take `effort` beside tools only through the Responses API, and take no temperature.
model: gpt-5.4
api: openai-responses
effort: low
max_tokens: 16000
# price: {input: 0, cached_input: 0, output: 0}   # USD a million tokens, from the current price list
