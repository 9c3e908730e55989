# llama-server -m JUDGE.gguf --host 127.0.0.1 --port 8080 --parallel 8    (or vLLM, Ollama, a paid API)
# rlaif run examples/served_judge.yaml --dry-run
# rlaif run examples/served_judge.yaml
#
# The quickstart's task, with a large served model as the judge.
prompts:
  path: ../experiments/prompts/support_train.jsonl
  heldout: ../experiments/prompts/support_heldout.jsonl
  system: You work in customer support. Reply to the customer in two or three sentences.

policy:
  model: HuggingFaceTB/SmolLM2-135M-Instruct

sampling:
  max_new_tokens: 64

judge:
  model: my-judge  # the server's name for it
  revision: first  # any label; change it when the server's weights change
  endpoint: http://127.0.0.1:8080/v1
  # api_key_env: JUDGE_API_KEY
  concurrency: 8
  max_calls: 1100
  principles:
    - Apologizes once, for the customer's own problem.
    - Asks for what is needed to put it right, or says what happens next.
    - Invents no fact.

train:
  learning_rate: 6.0e-4
  beta: 0.05
  prompts_per_step: 2

eval:
  require:
    win_rate: {min: 0.55}
    length_growth: {max: 0.5}
