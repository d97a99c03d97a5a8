"""`--init`: starting from the weights of trained models, the parents.

The decoder and the target's pieces are the first parent's. Each encoder, with its subwords and its
attention, comes from the first parent that reads its languages. If none does, it is the first
parent's all the same, but with new subwords, whose embeddings new_pieces.py guesses.
Subwords that are kept get a piece for each character that they lack.
"""

import re

import numpy as np

from tinymsnmt.backend.arrays import Array, namespace, to_numpy
from tinymsnmt.messages import InputError, note
from tinymsnmt.networks import find_class
from tinymsnmt.nn.parameters import find_parameters
from tinymsnmt.nn.slots import SideBySide
from tinymsnmt.settings import SHAPE, label
from tinymsnmt.system import WEIGHTS, System
from tinymsnmt.text.languages import canonical
from tinymsnmt.text.subwords import Subwords
from tinymsnmt.training.data import Data, is_same_language
from tinymsnmt.training.examples import Examples
from tinymsnmt.training.job import Job
from tinymsnmt.training.new_pieces import guess_embeddings, sample, target_embeddings

_ENCODER_NUMBER = re.compile(
    r"(?:^encoders|^decoder\.attentions|^decoder\.jumps|\.crosses)\.(\d+)\."
)
_SOURCE_TABLE = re.compile(r"encoders\.\d+\.embedding\.table")


class Parents:
    def __init__(self, job: Job) -> None:
        self.folders, self.settings = job.parents, job.settings
        self.systems = [System.open(folder) for folder in self.folders]
        # For each encoder: its parent, which encoder that is there, and if it read these languages.
        self._origins = [self._origin(group) for group in self.settings.encoder_languages]
        self._weights, classes = [], [job.network] if job.network else []
        for p, (folder, parent) in enumerate(zip(self.folders, self.systems, strict=True)):
            parent.kind = find_class(parent.record["network"], classes, folder)
            if problem := self._misfit(p, parent):
                raise InputError(f"--init {folder} does not fit: {problem}")
            self._weights.append(parent.load_arrays(folder, WEIGHTS))
        keeps_all_pieces = all(same for _, _, same in self._origins)
        if keeps_all_pieces and self.settings.vocab_size != self.systems[0].settings.vocab_size:
            raise InputError(
                "--vocab-size cannot apply: --init keeps the parent's pieces, and adds one for "
                "each new character. Leave it out"
            )

    def _origin(self, languages: list[str]) -> tuple[int, int, bool]:
        for p, parent in enumerate(self.systems):
            for k, group in enumerate(parent.settings.encoder_languages):
                if set(map(canonical, group)) == set(map(canonical, languages)):
                    return p, k, True
        return 0, 0, False

    def _misfit(self, p: int, parent: System) -> str | None:
        ours, theirs = self.settings, parent.settings
        if not is_same_language(theirs.target, ours.target):
            return f"it writes {theirs.target}, not {ours.target}. Give one with the same target"
        if differences := [
            f"{label(name)} is {getattr(theirs, name)} there and {getattr(ours, name)} here"
            for name in (["arch"] if theirs.arch != ours.arch else SHAPE)
            if getattr(theirs, name) != getattr(ours, name)
        ]:
            return f"{'; '.join(differences)}. Make them the same"
        if parent.target.pieces() != self.systems[0].target.pieces():
            return f"its target pieces differ. Train it with --target-subwords {self.folders[0]}"
        if len(self.systems) > 1 and not any(q == p and same for q, _, same in self._origins):
            return (
                f"no encoder is left for its {' '.join(theirs.source)}. Give one parent for each "
                "of --source, with --method multi-encoder"
            )
        return None

    def subwords(self, data: Data) -> list[Subwords | None]:
        """For each encoder, and for the target. They grow by the characters that they lack."""
        target, settings = self.systems[0].target, self.settings
        if data.target and data.target.pieces()[: len(target)] != target.pieces():
            raise InputError("--init keeps the parent's target pieces. Leave out --target-subwords")

        def grown(subwords: Subwords, languages: list[str]) -> Subwords:
            if new := subwords.lacks(data.train.alphabet(languages)):
                note(f"{'+'.join(languages)} gets {len(new)} new pieces: {' '.join(new[:40])}")
            return subwords.with_characters(new).with_tags(settings.copy_tags)

        sources = [
            grown(self.systems[p].sources[k], group) if same else None
            for group, (p, k, same) in zip(settings.encoder_languages, self._origins, strict=True)
        ]
        return [*sources, data.target or grown(target, [settings.target])]

    def hand_down(self, child: System, examples: Examples) -> None:
        """Copies the weights into the child's network, and says which."""
        fresh = []
        growth = {(len(self.systems[0].target), len(child.target))}  # sizes before and after
        for subwords, (p, k, same) in zip(child.sources, self._origins, strict=True):
            growth |= {(len(self.systems[p].sources[k]), len(subwords))} if same else set()
        for name, parameter in find_parameters(child.network).items():
            value = self._weight(name, child, examples)
            if value is not None and value.ndim == parameter.value.ndim:
                value = _with_new_pieces(value, to_numpy(parameter.value), growth)
            if value is None or value.shape != parameter.value.shape:
                fresh.append(name)
            else:
                parameter.value[...] = namespace(parameter.value).asarray(value)
        note(f"from {self.folders[0]}: the decoder, and the {self.settings.target} pieces")
        for group, (p, _, same) in zip(self.settings.encoder_languages, self._origins, strict=True):
            rest = ", and its pieces" if same else ". Its pieces are new, with guessed embeddings"
            note(f"from {self.folders[p]}: the encoder and attention for {'+'.join(group)}{rest}")
        if fresh:
            note(f"these start fresh: {', '.join(fresh)}")

    def _weight(self, name: str, child: System, examples: Examples) -> Array | None:
        if not (number := _ENCODER_NUMBER.search(name)):
            value = self._weights[0].get(name)
            return value if value is None else self._widen(name, value, child)
        p, k, same = self._origins[own := int(number[1])]
        value = self._weights[p].get(f"{name[: number.start(1)]}{k}{name[number.end(1) :]}")
        if value is None or same or not _SOURCE_TABLE.fullmatch(name):
            return value
        return self._new_table(value, child, own, examples)

    def _new_table(self, old: Array, child: System, encoder: int, examples: Examples) -> Array:
        """The embeddings of new subwords, from those of the first parent's first encoder."""
        parent, subwords = self.systems[0], child.sources[encoder]
        network = parent.build_network()
        for name, parameter in find_parameters(network).items():  # a user's class may have grown
            value = self._weights[0].get(name)
            if value is not None and value.shape == parameter.value.shape:
                parameter.value[...] = value
        sources, targets = sample(examples)
        pivot = target_embeddings(network, old)
        pivot = np.pad(pivot, [(0, len(child.target) - len(pivot)), (0, 0)])  # it may have grown
        table = guess_embeddings(sources[encoder], targets, pivot, len(subwords))
        rows = {piece: row for row, piece in enumerate(parent.sources[0].pieces())}
        for row, piece in enumerate(subwords.pieces()):
            if piece in rows:  # such as punctuation, numbers and names
                table[row] = old[rows[piece]]
        return table

    def _widen(self, name: str, value: Array, child: System) -> Array:
        """Some matrices have a block of inputs for each source. A new source's starts at zero."""
        first = self.systems[0].settings
        E, H = first.embedding_size or 0, first.hidden_size or 0
        margins = {"bridge.linear.W": (0, 0)}  # the inputs before and after those blocks
        combiner = getattr(getattr(child.network, "decoder", None), "combiner", None)
        if type(combiner) is SideBySide and first.combiner == "concat":
            margins |= {"readout.hidden.W": (E, H), "decoder.U": (0, H)}
        if name not in margins:
            return value
        axis, (start, end) = int(name.endswith(".W")), margins[name]
        before, middle, after = np.split(value, [start, value.shape[axis] - end], axis)
        own = np.array_split(middle, len(first.encoder_languages), axis)
        blocks = [own[k] if p == 0 and same else own[0] * 0 for p, k, same in self._origins]
        if not any(p == 0 and same for p, _, same in self._origins):
            blocks[0] = own[0]
        return np.concatenate([before, *blocks, after], axis)


def _with_new_pieces(old: Array, fresh: Array, growth: set[tuple[int, int]]) -> Array:
    """Along a vocabulary that has grown, a new piece starts at the mean of the old, plus noise."""
    for axis, sizes in enumerate(zip(old.shape, fresh.shape, strict=True)):
        noise = np.split(fresh, [sizes[0]], axis)[1]
        others_fit = np.array_equal(np.delete(old.shape, axis), np.delete(fresh.shape, axis))
        if noise.size and sizes in growth and others_fit:
            return np.concatenate([old, old.mean(axis, keepdims=True) + noise], axis)
    return old
