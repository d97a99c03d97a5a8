import errno
import io
import tempfile

import pytest

from tinymsnmt import InputError
from tinymsnmt.text.spool import Spool


class FullDisk(io.RawIOBase):
    def writable(self):
        return True

    def write(self, _):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("rows", [1, 10_000])  # within the buffer, and past it
def test_a_full_disk_is_blamed_on_tmpdir(monkeypatch, rows):
    monkeypatch.setattr(tempfile, "SpooledTemporaryFile", lambda _: io.BufferedWriter(FullDisk()))
    with pytest.raises(InputError, match=r"No space left.*TMPDIR"):
        Spool([["Ein Hund"]] * rows)
