"""A whole translator from German and French to English, in one file.

    python scripts/minimal.py         a generated toy corpus, in seconds
    python scripts/minimal.py data    Multi30k, after `tinymsnmt corpus get multi30k --out data`

It is what `tinymsnmt train` and `translate` do, without checkpoints, workers or settings.
docs/guide derives every part that it uses.
"""

import argparse

import numpy as np

from tinymsnmt import Subwords, beam_search, read_corpus, score, toy_corpus
from tinymsnmt.models import EOS, RNN
from tinymsnmt.models.rnn import Sizes
from tinymsnmt.nn import Adam, Dropout

SOURCES, TARGET = ["de", "fr"], "en"
LANGUAGES = [*SOURCES, TARGET]

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", nargs="?", help="holds train.de, val.de and so on, or their .gz")
parser.add_argument("--steps", type=int, help="batches to train on")
flags = parser.parse_args()

# 1. The corpus. A row is one sentence in every language: {"de": ..., "fr": ..., "en": ...}.
# The model never trains on the rows of `test`.

if flags.folder:
    train = list(read_corpus(f"{flags.folder}/train", LANGUAGES))
    test = list(read_corpus(f"{flags.folder}/val", LANGUAGES))
    width, batch_size, top_rate, steps = 128, 64, 0.003, flags.steps or 4000
else:
    rows = toy_corpus(3200)
    train, test = rows[:3000], rows[3000:]
    width, batch_size, top_rate, steps = 32, 32, 0.01, flags.steps or 200

# 2. Subwords. Each language gets up to 4,000 numbered pieces: common words, and parts of rare ones.

subwords = {
    language: Subwords.learn([row[language] for row in train], 4000) for language in LANGUAGES
}


def encode(rows, language):
    """A list of piece numbers for each row. EOS marks the end of a sentence."""
    return [[*subwords[language].encode(row[language]), EOS] for row in rows]


# 3. The model: an encoder for each source, and one decoder that attends to them all.

rng = np.random.default_rng(1)
sizes = Sizes(
    embedding_size=width,
    hidden_size=width,
    attention_size=width // 2,
    maxout_size=width,
    decoder="luong",
)
model = RNN([len(subwords[source]) for source in SOURCES], len(subwords[TARGET]), sizes, rng)

# 4. Training. The model returns its loss, and a function that finds the gradient of that loss.

adam = Adam(model, top_rate, clip_norm=1.0)
for step in range(1, steps + 1):
    batch = [train[i] for i in rng.integers(len(train), size=batch_size)]
    sources, targets = [encode(batch, source) for source in SOURCES], encode(batch, TARGET)
    tokens = sum(map(len, targets))

    loss, backward = model(sources, targets, Dropout(0.1, seed=step), smoothing=0.1)
    backward(1 / tokens)  # the loss is a sum over the tokens, and we want its mean

    # The rate rises for a tenth of the run, stays, and falls to 0 in the second half.
    adam.rate = top_rate * min(10 * step / steps, 1, 2 * (1 - step / steps))
    adam.step()
    if step % 50 == 0:
        print(f"step {step:4} of {steps}: loss {loss / tokens:.2f}", flush=True)

# 5. Translating. Beam search writes a piece at a time, and keeps the 5 likeliest beginnings.


def translate(rows):
    sources = [encode(rows, source) for source in SOURCES]
    limits = [2 * len(sentence) + 10 for sentence in sources[0]]  # it must stop somewhere
    for hypotheses in beam_search(model, sources, limits, beam=5):
        _, pieces = hypotheses[0]  # the best comes first
        yield subwords[TARGET].decode(pieces)


translations = [text for i in range(0, len(test), 64) for text in translate(test[i : i + 64])]

# 6. The verdict. BLEU, from 0 to 100, counts the runs of words that a reference has too.

for row, translation in zip(test[:3], translations, strict=False):
    print("", *(f"{name}  {row[name]}" for name in LANGUAGES), f"->  {translation}", sep="\n")
(result,) = score([row[TARGET] for row in test], translations)
print(f"\nBLEU {result.bleu:.1f} on {len(test):,} unseen sentences")
