"""A wall clock for one daemon that a test can step, through libfaketime."""

from pathlib import Path


class SteppedClock:
    """Give `env` to the daemon. Its monotonic clock stays true, as it does in a real step."""

    def __init__(self, directory):
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        if library is None:
            raise RuntimeError("no libfaketime under /usr/lib: install faketime")
        self._path = directory / "clock-offset"
        self.env = {"LD_PRELOAD": library, "FAKETIME_TIMESTAMP_FILE": self._path,
                    "FAKETIME_NO_CACHE": 1, "FAKETIME_DONT_FAKE_MONOTONIC": 1,
                    "ASAN_OPTIONS": "verify_asan_link_order=0"}
        self.set_offset(0)

    def set_offset(self, seconds):
        """Puts the clock this far ahead of the true time."""
        draft = self._path.with_suffix(".new")
        draft.write_text(f"{seconds:+d}\n")
        draft.replace(self._path)
