# Azure OpenAI. Put in your own resource and deployment.
# With a base_url that ends in /openai/v1, leave out api_version.
model: my-deployment
base_url: https://my-resource.openai.azure.com/openai/deployments/my-deployment
api_version: 2024-10-21
api_key_env: AZURE_OPENAI_API_KEY
api_key_header: api-key
max_tokens: 16000
