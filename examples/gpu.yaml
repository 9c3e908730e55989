# rlaif run examples/gpu.yaml
#
# LoRA on an 8B model, sized for one GPU with 24 GB. docs/scale.md says what of that is estimated.
# Put your own prompts in place of the quickstart's, and audit the judge before a long run.

prompts:
  path: ../experiments/prompts/support_train.jsonl
  heldout: ../experiments/prompts/support_heldout.jsonl
policy:
  model: Qwen/Qwen3-8B
judge:  # the starting policy
  mode: logprob
  principles:
    - The reply owns the customer's problem and gives one concrete next step.
    - The reply promises nothing that the customer's message does not support.
eval:
  judge: {model: microsoft/Phi-4-mini-instruct}
train:
  prompts_per_step: 8
  max_length: 4096
compute:
  device: cuda
  # workers: 4  # with four GPUs: train on all of them
  # ray: local  # and sample and judge on all of them too
