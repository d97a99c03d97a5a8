"""`corpus get`: Multi30k, as its authors published it."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from tqdm import tqdm

from tinymsnmt.files import write_atomically
from tinymsnmt.messages import InputError, note

URL = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)
TERMS = """\
Multi30k (github.com/multi30k/dataset) may be used for non-commercial research and education.
Credit its authors: Elliott, Frank, Sima'an and Specia 2016 (English and German),
Elliott et al. 2017 (French), and Barrault et al. 2018 (Czech)."""
SHA256 = {
    "test_2016_flickr.cs.gz": "200a4a74cc9560f051924abb9803be008d1908d77f747e9141aeb86dfd2797f1",
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.fr.gz": "6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90",
    "train.cs.gz": "a65adb8b32e3bc664f21ecba7a6e7f6950fd1f405e135f7c312faabdb6255077",
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.fr.gz": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
    "val.cs.gz": "b63226e05c4bd5dd6a42897d74b86a1b9d2c31498252c572b1ea7f7996927fcc",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.fr.gz": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
}
TIMEOUT = 30  # seconds of silence
_MAX_BYTES = 10 << 20  # the largest file has less than 1 MiB


def get_multi30k(folder: Path, mirror: str | None = None) -> None:
    """Fetches the files that are not there yet. Each appears whole and checked, or not at all."""
    note(TERMS)
    missing = [name for name in SHA256 if not (folder / name).exists()]
    for name in SHA256.keys() - missing:
        if hashlib.sha256((folder / name).read_bytes()).hexdigest() != SHA256[name]:
            raise InputError(f"{folder / name} is not Multi30k's file. Move it, or change --out")
    for name in tqdm(missing, unit="file", disable=None):
        content = _fetch(f"{(mirror or URL).rstrip('/')}/{name}", SHA256[name])
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / name, content)
    note(f"ready: {folder}/train, {folder}/val and {folder}/test_2016_flickr, in de, fr, cs and en")


def _fetch(url: str, checksum: str) -> bytes:
    try:
        with urlopen(url, timeout=TIMEOUT) as response:
            content: bytes = response.read(_MAX_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(f"cannot fetch {url}: {error}. Try again, or use --mirror URL") from None
    if hashlib.sha256(content).hexdigest() != checksum:
        raise InputError(f"{url} has the wrong checksum. Try again, or use another --mirror")
    return content
