"""A dataset on disk: one JSON Lines file a split, the schema of their lines, and `manifest.json`.

The manifest says what the folder holds, and has the hashes that identify it.
"""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, reduce
from operator import or_
from pathlib import Path

import msgspec
from msgspec import Struct

from ...eventlog.registry import not_installed, package_of, protocols
from ..encoding import decode_episode, encode_episode
from ..episode import BaseEpisode
from ..errors import InputError, suggest
from ..files import read_lines, read_text, scratch_folder
from ..language.diagnostics import SpecError
from ..language.spec_text import SpecText
from ..registry import episode_type
from .dataset import Dataset, Split

FORMAT = 2
"""Of the folder. Each of its lines has a format of its own, which `encoding.py` reads."""

MANIFEST = "manifest.json"
SCHEMA = "schema.json"
_MAX_FILE_BYTES = 100_000_000_000


class Extent(Struct, frozen=True):
    min: float
    max: float


class SplitEntry(Struct, frozen=True):
    """`sha256` is that of the split's lines, each ended by a line feed."""

    protocol: str
    episodes: int
    sha256: str
    composition: dict[str, dict[str, int]]
    """Episodes by scenario, and by each of their labels."""
    certificates: dict[str, dict[str, Extent]]
    """For each scenario, the least and the greatest of each certified figure."""
    package: str = ""
    """The distribution that brought the protocol."""


class Manifest(Struct, frozen=True):
    format: int
    seed: int | None
    splits: dict[str, SplitEntry]
    spec: SpecText | None
    notes: tuple[str, ...] = ()


class _Versioned(msgspec.Struct):
    format: int


def write(dataset: Dataset, folder: str | Path, progress: Callable[[], None] = lambda: None) -> Manifest:
    """Compile a dataset into a folder, and return the manifest that is written there.

    Args:
        dataset: What `compile` or an importer returned.
        folder: Made if it is missing. An earlier dataset there is replaced only once every episode is
            sampled, and no other file is ever replaced.
        progress: Called after each episode.

    Raises:
        SpecError: Sampling cannot satisfy the spec.
        InputError: The folder cannot be written, or another file is in the way.
    """
    folder = Path(folder)
    files = [SCHEMA, *(f"{split.name}.jsonl" for split in dataset.splits), MANIFEST]
    earlier = _dataset_files(folder)
    for name in files:
        if name not in earlier and (folder / name).exists():
            raise InputError(f"{folder / name}: exists, and is not part of a dataset. Choose another folder.")
    try:
        with scratch_folder(folder) as scratch:
            manifest = _write_files(dataset, Path(scratch), progress)
            folder.mkdir(parents=True, exist_ok=True)
            for name in earlier.difference(files):
                (folder / name).unlink(missing_ok=True)
            for name in files:
                Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}.") from None
    return manifest


def _dataset_files(folder: Path) -> set[str]:
    try:
        return {MANIFEST, SCHEMA, *(f"{name}.jsonl" for name in _manifest(folder).splits)}
    except InputError:
        return set()


def _write_files(dataset: Dataset, folder: Path, progress: Callable[[], None]) -> Manifest:
    entries = {split.name: _write_split(split, folder, progress) for split in dataset.splits}
    manifest = Manifest(FORMAT, dataset.seed, entries, dataset.spec, dataset.notes)
    schema = msgspec.json.schema(reduce(or_, (episode_type(split.protocol) for split in dataset.splits)))
    for name, content in ((MANIFEST, manifest), (SCHEMA, schema)):
        (folder / name).write_bytes(msgspec.json.format(msgspec.json.encode(content)) + b"\n")
    return manifest


def _write_split(split: Split, folder: Path, progress: Callable[[], None]) -> SplitEntry:
    digest = hashlib.sha256()
    composition: dict[str, Counter[str]] = defaultdict(Counter)
    certificates: dict[str, dict[str, Extent]] = defaultdict(dict)
    with (folder / f"{split.name}.jsonl").open("wb") as file:
        for episode in split:
            line = encode_episode(episode) + b"\n"
            file.write(line)
            digest.update(line)
            for label, value in {"scenario": episode.scenario, **episode.labels}.items():
                composition[label][value] += 1
            extents = certificates[episode.scenario]
            for name, figure in episode.certificate.items():
                known = extents.get(name, Extent(figure, figure))
                extents[name] = Extent(min(known.min, figure), max(known.max, figure))
            progress()
    counts = {label: dict(values) for label, values in composition.items()}
    size, package = composition["scenario"].total(), package_of(split.protocol)
    return SplitEntry(split.protocol, size, digest.hexdigest(), counts, dict(certificates), package)


def read(folder: Path, name: str | None = None) -> Dataset:
    """A compiled folder, or one split or scenario of it. Hashes are checked before any episode is read."""
    manifest = _manifest(folder)
    scenarios = [scenario for entry in manifest.splits.values() for scenario in entry.composition["scenario"]]
    known = [*manifest.splits, *scenarios]
    if name and name not in known:
        raise InputError(f"{folder} has no split or scenario `{name}`. {suggest(name, known)}")
    splits = []
    for split, entry in manifest.splits.items():
        scenario = None if name in manifest.splits else name
        size = entry.composition["scenario"].get(scenario, 0) if scenario else entry.episodes
        if size and (scenario or name in (None, split)):
            if entry.protocol not in protocols():
                cause = not_installed(entry.protocol, entry.package)
                raise InputError(f"{folder}: the split `{split}` cannot be read. {cause}")
            episodes = partial(_episodes, folder / f"{split}.jsonl", entry, scenario)
            splits.append(Split(split, entry.protocol, size, episodes))
    spec = manifest.spec
    if spec and manifest.format == 1 and (spec.data or spec.workbooks):
        spec = _narrowed(spec, list(dict.fromkeys(scenarios)))
    return Dataset(str(folder), tuple(splits), manifest.seed, spec, notes=manifest.notes)


def _narrowed(text: SpecText, scenarios: list[str]) -> SpecText:
    """A folder of format 1 has whole data files, which must not get into a log."""
    from ..spec import Spec  # slow to import

    spec = Spec(text)
    with suppress(SpecError):  # its episodes can be played all the same
        spec.check(scenarios)
    return spec.stored()


def _manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder}: has no {MANIFEST}, so it is not a compiled dataset.")
    text = read_text(path, max_bytes=_MAX_FILE_BYTES)
    try:
        # The version is read alone first, since a later format may not fit our `Manifest`.
        found = msgspec.json.decode(text, type=_Versioned).format
        if found > FORMAT:
            raise InputError(
                f"{path}: has format {found}, and this driftlab reads up to {FORMAT}. Upgrade it."
            )
        manifest = msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: is not a driftlab manifest: {error}.") from None
    for name, entry in manifest.splits.items():
        listed = sum(entry.composition.get("scenario", {}).values())
        if Path(name).name != name or not 0 < entry.episodes == listed:
            raise InputError(f"{path}: the entry of split `{name}` is damaged. Compile the dataset again.")
    if not manifest.splits:
        raise InputError(f"{path}: lists no split. Compile the dataset again.")
    return manifest


def _episodes(path: Path, entry: SplitEntry, scenario: str | None) -> Iterator[BaseEpisode]:
    found = hashlib.sha256()
    for _, line in read_lines(path, max_bytes=_MAX_FILE_BYTES):
        found.update(line.encode() + b"\n")
    if found.hexdigest() != entry.sha256:
        raise InputError(
            f"{path}: does not match its manifest: its hash is {found.hexdigest()[:16]}, not "
            f"{entry.sha256[:16]}. It was edited or cut short. Compile or import the dataset again."
        )
    for number, line in read_lines(path, max_bytes=_MAX_FILE_BYTES):
        try:
            episode = decode_episode(entry.protocol, line.encode())
        except msgspec.DecodeError as error:
            raise InputError(f"{path}:{number}: is not an episode of {entry.protocol}: {error}.") from None
        except InputError as error:
            raise InputError(f"{path}:{number}: {error}") from None
        if scenario in (None, episode.scenario):
            yield episode
