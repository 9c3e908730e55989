# rlaif run experiments/smoke.yaml
#
# All six assets on real models, in about a minute. It is too small to show an improvement.
prompts:
  path: prompts/support_train.jsonl
  heldout: prompts/support_tuning.jsonl
  limit: 8
policy:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
sampling:
  n_candidates: 3
  max_new_tokens: 32
judge:
  model: google/flan-t5-base
  mode: rubric
  principles:
    - Does the reply apologize to the customer?
train:
  learning_rate: 4.0e-4
  prompts_per_step: 2
eval:
  max_prompts: 8
