"""Copy one whole state of a folder that others are writing to."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from dtrt.errors import FolderError
from dtrt.storage.folder import MANIFEST, OBSERVED, Folder, manifest_bytes, reading
from dtrt.storage.syncing import sync_folder
from dtrt.storage.writing import Access, write_file


def back_up(source: Path, target: Path) -> Folder:
    """This takes no lock, so it holds up no writer, and works on a read-only folder."""
    Folder.open(source)
    if os.path.lexists(target) and (not target.is_dir() or any(target.iterdir())):
        raise FolderError(f"{target} is not an empty folder. Choose a new one.")
    target.mkdir(source.stat().st_mode | 0o700, parents=True, exist_ok=True)
    copy = reading(source, lambda folder: _copied(folder, target))
    sync_folder(target.absolute().parent)
    return copy


def _copied(folder: Folder, target: Path) -> Folder:
    # An open file outlives its removal. The newest layer is the first that a writer will remove.
    names = sorted(
        folder.manifest.every_file, key=lambda name: (name.startswith(OBSERVED), name), reverse=True
    )
    copy = Folder(target, folder.manifest)
    with ExitStack() as sources, ExitStack() as undo:
        undo.callback(folder.check_all)  # If the original is at fault, the message should name it.
        streams = {name: sources.enter_context((folder.path / name).open("rb")) for name in names}
        for engine in folder.path.glob("*.engine"):
            with suppress(FileNotFoundError):
                streams[engine.name] = sources.enter_context(engine.open("rb"))
        access = Access.of(folder.path)
        for name, stream in streams.items():
            undo.callback((target / name).unlink, missing_ok=True)
            write_file(target / name, stream, access)
            written = os.fstat(stream.fileno())
            os.utime(target / name, (written.st_atime, written.st_mtime))
        copy.check_all()
        sync_folder(target)
        write_file(target / MANIFEST, manifest_bytes(folder.manifest.to_json()), access)
        undo.pop_all()
    sync_folder(target)
    return copy
