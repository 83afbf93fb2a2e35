# llama-server --model MODEL.gguf --port 8080 --ctx-size 32768 --parallel 1
model: local
base_url: http://127.0.0.1:8080/v1
max_tokens: 2048
concurrency: 1           # as many as --parallel
# output_format: json    # for a model that cannot call tools
