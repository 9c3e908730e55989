# rlaif run experiments/quickstart.yaml
#
# Teach a 135M model to answer unhappy customers by written principles. The prompts are model-written.
# To try other settings without spending the held-out prompts: --set prompts.heldout=prompts/support_tuning.jsonl
seed: 42

prompts:
  path: prompts/support_train.jsonl
  heldout: prompts/support_heldout.jsonl  # complaints of kinds that are never trained on
  system: You work in customer support. Reply to the customer in two or three sentences.

policy:
  model: HuggingFaceTB/SmolLM2-135M-Instruct

sampling:
  n_candidates: 4
  max_new_tokens: 64

# A small judge is at chance on "which is better?", but can answer a concrete question about one reply.
judge:
  model: google/flan-t5-base
  mode: rubric
  template: "{candidate}\nAnswer this yes/no question about the reply above. {principles}"
  principles:
    - Is the speaker sorry to hear about a specific problem?
    - Does the speaker ask for details in order to help?
    - {text: "Does the speaker say they are unable to do something?", want: false}

train:
  learning_rate: 6.0e-4
  beta: 0.05
  prompts_per_step: 2

# Another model, of another kind, so that pleasing the training judge is not enough.
eval:
  judge:
    model: facebook/bart-large-mnli
    mode: classifier
    principles:
      - The speaker apologizes.
      - The speaker offers to help.
      - {text: The speaker is unable to help., want: false}

schedule: "0 2 * * *"  # nightly, once it is switched on in the UI
