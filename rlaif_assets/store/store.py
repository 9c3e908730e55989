"""The store's layout, its format version and its locks."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rlaif_assets.progress import note
from rlaif_assets.store.files import write_text
from rlaif_assets.store.results import Result, read_result
from rlaif_assets.store.rows import Rows
from rlaif_core.digests import digest, file_digest
from rlaif_core.errors import InputError

FORMAT = 1
_REMEMBER_HASHES_FROM = 2**24  # bytes


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        marker = root / "RLAIF_FORMAT"
        if not marker.exists():
            write_text(marker, f"{FORMAT}\n")
        found = marker.read_text(errors="replace").strip()
        if not found.isdecimal():
            raise InputError(f"{marker} is damaged. It should hold the store's format number, such as {FORMAT}.")
        if int(found) > FORMAT:
            raise InputError(
                f"The store {root} has format {found}, and this version of rlaif reads up to format {FORMAT}. "
                "Upgrade rlaif, or set RLAIF_STORE to another folder."
            )

    def folder(self, address: str) -> Path:
        return self.root / "results" / address

    def result(self, address: str) -> Result | None:
        return read_result(self.folder(address), self.hash_file)

    def results(self, asset: str) -> Iterator[Result]:
        folders = sorted(self.folder(asset).glob("*/"))
        return filter(None, (read_result(folder, self.hash_file) for folder in folders))

    def rows(self, engine: str) -> Rows:
        return Rows(self.root / "rows" / f"{engine}.sqlite")

    def hash_file(self, path: Path) -> str:
        """A large file is read again only when the file system says that it changed."""
        stat = path.stat()
        if stat.st_size < _REMEMBER_HASHES_FROM:
            return file_digest(path)
        known = Rows(self.root / "hashes.sqlite")
        key = digest(path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if not (value := known.get([key]).get(key)):
            known.put({key: (value := file_digest(path))})
        return value

    def note_use(self, experiment: Path, asset: str, address: str) -> None:
        """Remember each experiment file and its latest results, which `rlaif clean` keeps."""
        folder = self.root / "experiments" / digest(experiment)
        write_text(folder / "file", str(experiment))
        write_text(folder / f"{asset}.latest", address)

    def uses(self) -> dict[Path, list[str]]:
        return {
            Path(file.read_text(encoding="utf-8")): [latest.read_text() for latest in file.parent.glob("*.latest")]
            for file in self.root.glob("experiments/*/file")
        }

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """The operating system frees it when its holder dies."""
        lock = FileLock(self.root / "locks" / f"{digest(name)}.lock")
        try:
            lock.acquire(timeout=1)
        except Timeout:
            note(f"Waiting for another process, which is working on {name}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def running(self, run_id: str) -> Iterator[None]:
        """Mark a run as live. A mark that nobody holds is a killed run's."""
        mark = self.root / "running" / f"{run_id}.{uuid.uuid4().hex}.run"
        lock = FileLock(mark.with_suffix(".lock"))
        with self.lock("the store"):
            lock.acquire()
            mark.touch()
        try:
            yield
        finally:
            mark.unlink(missing_ok=True)
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)

    def runs(self) -> dict[str, bool]:
        """Whether each marked run is still alive."""
        alive: dict[str, bool] = {}
        for mark in self.root.glob("running/*.run"):
            try:
                with FileLock(mark.with_suffix(".lock"), timeout=0):
                    if mark.exists():
                        alive.setdefault(mark.name.split(".")[0], False)
            except Timeout:
                alive[mark.name.split(".")[0]] = True
        return alive

    def forget_run(self, run_id: str) -> None:
        for file in self.root.glob(f"running/{run_id}.*"):
            file.unlink(missing_ok=True)
