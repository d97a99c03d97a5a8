"""Raw text to BPE pieces and back, by SentencePiece."""

import io
from collections.abc import Iterable

import sentencepiece

from tinymsnmt.messages import InputError, check_number
from tinymsnmt.text.normalize import normalize

_CONTROL_PIECES = 3  # unknown, beginning and end, with SentencePiece's usual ids 0, 1 and 2
SPACE = "\u2581"  # starts the first piece of a word
# A name with a space in it cannot be mistaken for text, as "</s>" would be.
UNKNOWN_PIECE, START_PIECE, END_PIECE = "<unknown piece>", "<sentence start>", "<sentence end>"
# SentencePiece reserves two characters. In text, Unicode noncharacters stand in for them.
_STAND_INS = {SPACE: "\ufdd0", "\u2585": "\ufdd1"}


def _escape(text: str) -> str:
    for reserved, stand_in in _STAND_INS.items():
        text = text.replace(reserved, stand_in)
    return text


def _prepare(sentence: str) -> str:
    if not isinstance(sentence, str):
        raise InputError(f"a sentence must be a string, not {type(sentence).__name__}")
    return _escape(normalize(sentence))


def _unescape(text: str) -> str:
    for reserved, stand_in in _STAND_INS.items():
        text = text.replace(stand_in, reserved)
    return text


def check_size(size: int, characters: Iterable[str]) -> None:
    """A vocabulary needs a piece for each character."""
    count = len(set(characters) - {" "})
    if size < (smallest := count + 1 + _CONTROL_PIECES):
        raise InputError(
            f"--vocab-size {size} is too small for text with {count} different "
            f"characters: the smallest size that works is {smallest}"
        )


class Subwords:
    """A vocabulary of pieces. `proto` is the content of a SentencePiece model file.

    Text is normalised as corpora are. Ids 0, 1 and 2 are the unknown piece, start and end.
    """

    def __init__(self, proto: bytes) -> None:
        self.proto = proto
        self._processor = sentencepiece.SentencePieceProcessor()
        try:
            self._processor.load_from_serialized_proto(proto)
        except (RuntimeError, TypeError):
            raise InputError("not a SentencePiece model. Give the bytes of a .model file") from None

    @classmethod
    def learn(
        cls, sentences: Iterable[str], size: int, characters: Iterable[str] = ()
    ) -> "Subwords":
        """At most `size` pieces, with one for each character of `sentences` and of `characters`."""
        check_number("size", size, 1, whole=True)
        if isinstance(sentences, str) or not isinstance(sentences, Iterable):
            raise InputError('give a list of sentences, like ["Ein Hund."]')
        sample = [_prepare(sentence) for sentence in sentences]
        alphabet = sorted(set(_escape("".join(characters))).union(*sample) - {" "})
        if not alphabet:
            raise InputError("there is no text to learn subwords from. Give at least one sentence")
        check_size(size, alphabet)
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            # The alphabet is added because the trainer skips lines of over 4,192 bytes.
            sentence_iterator=iter(sample + alphabet),
            required_chars="".join(alphabet),
            character_coverage=1.0,
            model_writer=model,
            model_type="bpe",
            vocab_size=min(int(size), 1 << 24),
            hard_vocab_limit=False,
            normalization_rule_name="identity",
            unk_piece=UNKNOWN_PIECE,
            bos_piece=START_PIECE,
            eos_piece=END_PIECE,
            num_threads=1,
            minloglevel=2,
        )
        return cls(model.getvalue())

    def __len__(self) -> int:
        return self._processor.get_piece_size()

    def encode(self, sentence: str) -> list[int]:
        """A character that `learn` never saw becomes id 0."""
        return self._processor.encode(_prepare(sentence))

    def decode(self, ids: Iterable[int]) -> str:
        return normalize(_unescape(self._processor.decode(self._checked(ids))))

    def pieces(self, ids: Iterable[int] | None = None) -> list[str]:
        """The pieces of `ids`, or of the whole vocabulary."""
        ids = range(len(self)) if ids is None else ids
        return [_unescape(self._processor.id_to_piece(i)) for i in self._checked(ids)]

    def _checked(self, ids: Iterable[int]) -> list[int]:
        ids, size = list(ids), len(self)
        if wrong := [i for i in ids if not (hasattr(i, "__index__") and 0 <= i < size)]:
            raise InputError(f"{wrong[0]!r} is not an id. They go from 0 to {size - 1}")
        return [int(i) for i in ids]
