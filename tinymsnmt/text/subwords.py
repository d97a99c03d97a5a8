"""Raw text to BPE pieces and back, by SentencePiece."""

import io
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile

import sentencepiece

from tinymsnmt.messages import InputError, check_number
from tinymsnmt.text.arguments import in_order
from tinymsnmt.text.normalize import normalize

_CONTROL_PIECES = 3  # unknown, beginning and end, with SentencePiece's usual ids 0, 1 and 2
_NORMAL, _USER_DEFINED = 1, 4  # SentencePiece's kinds of piece
UNKNOWN_ID = 0
# The pieces of tags.py are control characters, which `normalize` leaves in no user's text.
TAGS = "".join(map(chr, range(0x80, 0xA0)))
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
        self.tags: list[int] = list(takewhile(bool, map(self._processor.piece_to_id, TAGS)))  # ids

    @classmethod
    def learn(
        cls, sentences: Iterable[str], size: int, characters: Iterable[str] = ()
    ) -> "Subwords":
        """At most `size` pieces, with one for each character of `sentences` and of `characters`."""
        check_number("size", size, 1, whole=True)
        sample = [_prepare(sentence) for sentence in in_order(sentences, "sentences")]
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

    def with_tags(self, count: int) -> "Subwords":
        """A copy with at least `count` tags. Those that are new come after all other pieces."""
        return self._with_pieces(TAGS[len(self.tags) : count], _USER_DEFINED)

    def with_characters(self, characters: Iterable[str]) -> "Subwords":
        """A copy with a piece for each of them. The other pieces keep their ids."""
        return self._with_pieces(_escape("".join(self.lacks(characters))), _NORMAL)

    def _with_pieces(self, characters: str, kind: int) -> "Subwords":
        proto = self.proto
        for text in map(str.encode, characters):
            # A protocol buffer's list grows by appending: {1: {1: the piece, 3: its kind}}.
            proto += bytes([0x0A, len(text) + 4, 0x0A, len(text), *text, 0x18, kind])
        return Subwords(proto)

    def lacks(self, characters: Iterable[str]) -> list[str]:
        return sorted(set(characters) - self.characters)

    def __len__(self) -> int:
        return self._processor.get_piece_size()

    def encode(self, sentence: str) -> list[int]:
        """A character that `learn` never saw becomes id 0."""
        return self._processor.encode(_prepare(sentence))

    def encode_tagged(self, sentence: str) -> list[int]:
        """Of a sentence that was normalised, and may then have been given tags."""
        return self._processor.encode(_escape(sentence))

    def encode_target(self, sentence: str) -> list[int]:
        """Likewise, but each character of an unknown run is an unknown piece of its own."""
        ids, texts = (self._processor.encode(_escape(sentence), out_type=x) for x in (int, str))
        pairs = zip(ids, texts, strict=True)
        return [i for i, text in pairs for _ in range(len(text) if i == UNKNOWN_ID else 1)]

    @cached_property
    def characters(self) -> frozenset[str]:
        """Those that have a piece."""
        return frozenset(piece for piece in self.pieces() if len(piece) == 1) | {" "}

    def knows(self, text: Iterable[str]) -> bool:
        return self.characters.issuperset(text)

    def is_one_piece(self, word: str) -> bool:
        """As it is, or with another case. Only common words are."""
        return any(len(self.encode(x)) == 1 for x in (word, word.lower(), word.capitalize()))

    def decode(self, ids: Iterable[int], units: Sequence[str] = ()) -> str:
        """Tag k becomes `units[k]`."""
        text = _unescape(self._processor.decode(self._checked(ids)))
        return normalize(text.translate(str.maketrans(dict(zip(TAGS, units, strict=False)))))

    def pieces(self, ids: Iterable[int] | None = None) -> list[str]:
        """The pieces of `ids`, or of the whole vocabulary."""
        ids = range(len(self)) if ids is None else ids
        return [_unescape(self._processor.id_to_piece(i)) for i in self._checked(ids)]

    def _checked(self, ids: Iterable[int]) -> list[int]:
        ids, size = list(ids), len(self)
        if wrong := [i for i in ids if not (hasattr(i, "__index__") and 0 <= i < size)]:
            raise InputError(f"{wrong[0]!r} is not an id. They go from 0 to {size - 1}")
        return [int(i) for i in ids]
