"""Stand-ins for models that follow a script, and the small tables that tests start from."""

import json
from pathlib import Path

from rlaif_core.candidates import fill_slots
from rlaif_core.judging import judge_orderings, list_orderings
from rlaif_core.messages import answer_of, as_messages
from rlaif_core.preferences import build_preferences
from rlaif_core.prompts import Prompt, split_prompts
from rlaif_core.protocols import Completion
from rlaif_core.resolution import resolve_pairs
from rlaif_core.settings import PairSettings, PromptSettings
from rlaif_core.verdicts import Verdict


def completion(text, finish_reason="stop"):
    return Completion(text, answer_of(text), finish_reason, len(text))


def sampler(reply):
    """Answers in reverse order, as an engine may."""
    return lambda draws: [(draw, completion(reply(draw))) for draw in reversed(draws)]


def judge(decide):
    """`decide` takes the replies as shown."""
    return lambda cases: [(case, decide(*case.replies)) for case in reversed(cases)]


def always_slot_a(a, b):
    return Verdict("A", 0.9)


def prefers_stars(a, b):
    """Each extra star is worth a margin of a quarter."""
    return Verdict.leaning((a.count("*") - b.count("*")) / 4, "stars", "")


def prompts_table(train, heldout=(), **settings):
    train, heldout = ([Prompt(as_messages(text)) for text in texts] for texts in (train, heldout))
    settings = PromptSettings(path=Path("prompts.jsonl"), heldout=Path("heldout.jsonl"), **settings)
    return split_prompts(train, settings, heldout=heldout)[0]


def candidates_table(prompts, replies):
    """`replies` has a list of texts or completions for each prompt."""
    slots, script = [], []
    for prompt, texts in zip(prompts.to_dict("records"), replies, strict=True):
        for index, text in enumerate(texts):
            slots.append(prompt | {"index": index, "seed": len(script)})
            script.append(completion(text) if isinstance(text, str) else text)
    return fill_slots(slots, lambda draws: [(draw, script[draw.seed]) for draw in draws])


class Judged:
    """Every table from the prompts to the preferences. `train` and `heldout` map prompts to their candidates."""

    def __init__(self, train, decide=prefers_stars, *, heldout=None, system=None, pointwise=False, **pairs):
        heldout = heldout or {}
        self.prompts = prompts_table(train, heldout, system=system)
        self.candidates = candidates_table(self.prompts, [*train.values(), *heldout.values()])
        orderings = list_orderings(self.prompts, self.candidates, pointwise=pointwise)
        self.verdicts = judge_orderings(orderings, judge(decide))
        self.pairs = resolve_pairs(self.verdicts, PairSettings(**pairs))
        self.preferences = build_preferences(self.prompts, self.candidates, self.pairs, "train")

    @property
    def emitted(self):
        return sorted(self.preferences[["chosen", "rejected", "weight"]].itertuples(index=False, name=None))


class Generator:
    """A language model that counts a character as a token, and keeps the questions that it was asked."""

    def __init__(self, answer, context=10_000):
        self.answer, self.context, self.asked = answer, context, []

    def fits(self, question, answer_tokens):
        return len(question) + answer_tokens <= self.context

    def write(self, questions, max_tokens):
        self.asked += questions
        return reversed([(index, completion(self.answer(text))) for index, text in enumerate(questions)])

    def label_probabilities(self, questions, labels, max_tokens):
        self.asked += questions
        return enumerate([self.answer(text)[label] for label in labels] for text in questions)


def turns(**contents):
    return [{"role": role, "content": content} for role, content in contents.items()]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
