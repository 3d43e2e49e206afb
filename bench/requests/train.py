"""Rebuilds the models that label requests: `python -m bench.requests.train [--words] FOLDER...`."""

import argparse
import statistics
from pathlib import Path

from bench.requests.examples import HERE, Example, public, questions, real, written
from bench.requests.fitting import Row, fit
from bench.requests.real import Prompt, real_prompts
from bench.requests.word_vectors import write_word_vectors
from sealstream.labels import linear
from sealstream.labels.parsed_request import Wording
from sealstream.labels.requests.features import Features, cue_groups
from sealstream.labels.requests.rules import Cues
from sealstream.labels.requests.taxonomy import BUILT_IN, built_in
from sealstream.text.words import split_words

STRENGTH = 0.2
STRENGTH_WITH_REAL = 0.07  # real prompts are noisier, so they are fitted less closely
QUESTION_WEIGHT = 2.5
SOURCES = {
    "written": "model-written, model-labelled examples",
    "real": "model-labelled prompts from public logs",
    "clinc150": "CLINC150 (Larson et al. 2019, CC BY 3.0)",
    "hwu64": "HWU64 (Liu et al. 2019, CC BY 4.0)",
    "nfcats_human": "NF-CATS (Bolotova et al. 2022, MIT)",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each holds logs and their manifest.tsv")
    parser.add_argument("--words", action="store_true", help="rebuild the word vectors too, which needs a download")
    arguments = parser.parse_args()
    if arguments.words:
        texts = [example.request.text for name in BUILT_IN for example in written(name, "train")]
        write_word_vectors(split_words(" ".join([*texts, (HERE / "train" / "terms.txt").read_text(encoding="utf-8")])))
    prompts = real_prompts(arguments.folders, set_aside=False)
    for name in BUILT_IN:
        train(name, prompts)


def train(taxonomy: str, prompts: list[Prompt]) -> None:
    examples = written(taxonomy, "train") + public(taxonomy, "train")
    examples += questions(taxonomy, "train") + real(taxonomy, prompts)
    read = [(example, Features(Wording(example.request))) for example in examples]
    for name, dimension in built_in(taxonomy).dimensions.items():
        if not dimension.weight:
            continue
        cues, used = Cues(dimension), [each for each in read if name in each[0].classes]
        rows = [_row(*each, name, cues) for each in used]
        # How often a class was written says little of how often it is asked for, except that most tasks are ordinary.
        has_real = any(example.source == "real" for example, _ in used)
        evening = 0.5 if has_real or name in ("scope", "complexity", "urgency") else 1.0
        fitted = fit(rows, strength=STRENGTH_WITH_REAL if has_real else STRENGTH, evening=evening)
        right: dict[str, list[bool]] = {}
        for (example, _), guess in zip(used, fitted.in_folds, strict=True):
            right.setdefault(example.source, []).append(max(guess, key=guess.get) == example.classes[name])
        shares = (f"{source} {statistics.mean(each):.1%} of {len(each):,}" for source, each in right.items())
        print(f"{taxonomy}.{name}, right in folds: {', '.join(shares)}")
        credit = ", ".join(text for source, text in SOURCES.items() if source in right)
        heading = f"# Weights in hundredths, written by bench/requests/train.py from {credit}.\n"
        linear.path_of(taxonomy, name).write_text(heading + fitted.table, encoding="utf-8")


def _row(example: Example, features: Features, dimension: str, cues: Cues) -> Row:
    groups = features.groups + cue_groups(cues.hits(features.own, features.words))
    weight = QUESTION_WEIGHT if example.source == "questions" else 1.0
    return Row(groups, features.vector, example.classes[dimension], example.family or example.request.text, weight)


if __name__ == "__main__":
    main()
