"""What a SOURCE names: a spec file, a compiled folder or a bundled name, and perhaps one part of it."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..errors import InputError, closest, suggest
from ..language.spec_text import Overrides
from ..scenario import secret_seed
from . import storage
from .bundled import bundled
from .dataset import Dataset

if TYPE_CHECKING:
    from ..language.loader import SpecFiles
    from ..spec import Recipe, Spec
    from .generate import Workers


def compile(
    source: str | os.PathLike[str],
    *,
    seed: int | Literal["secret"] = 0,
    episodes: int | None = None,
    workers: Workers = 1,
    set: Overrides = (),
) -> Dataset:
    """The episodes that a source names. A spec is checked now, and its episodes are sampled as they are read.

    Args:
        source: A spec file, a compiled folder or a bundled name. `SOURCE:NAME` picks one scenario, split or
            dataset of it.
        seed: The same spec and seed give the same episodes. A compiled folder keeps its own seed.
            `secret` draws one that nobody can guess.
        episodes: How many to sample of each scenario, instead of the spec's number. A compiled folder
            refuses it.
        workers: How many processes sample, or a `map` function that runs elsewhere and keeps the order.
            The episodes do not depend on it.
        set: Attributes to change in each scenario: `{"feedback.noise": "10%"}`, or `PATH=VALUE` strings.
            A compiled folder refuses it.

    Raises:
        SpecError: The spec has errors. Reading a split raises it too if sampling cannot satisfy the spec.
        InputError: The source or the name does not exist, or cannot be read.
    """
    base, name = _split(os.fspath(source))
    if is_compiled(os.fspath(source)):
        if episodes is not None:
            raise InputError(f"{base} is compiled already, so --episodes cannot apply. Use --limit.")
        if set:
            raise InputError(f"{base} is compiled already, so --set cannot apply. Give the spec instead.")
        return storage.read(Path(base), name)

    # A compiled folder needs neither the parser nor the checkers, which are slow to import.
    from ..spec import Spec

    path, declared = locate(base)
    spec = Spec(path, set)
    recipes = [
        replace(recipe, episodes=episodes or recipe.episodes) for recipe in _pick(spec, base, declared, name)
    ]
    return _sampled(base, spec, recipes, seed, workers)


def compile_again(source: str | os.PathLike[str], seed: int) -> Dataset:
    """As `compile`, for a caller that asks often: a spec is checked again only once a file of it changes."""
    if is_compiled(os.fspath(source)):
        return compile(source)
    base, name = _split(os.fspath(source))
    if _loaded(base, name)[0].have_changed():
        _loaded.cache_clear()
    _, spec, recipes = _loaded(base, name)
    return _sampled(base, spec, recipes, seed, workers=1)


@lru_cache(maxsize=16)
def _loaded(base: str, name: str | None) -> tuple[SpecFiles, Spec, list[Recipe]]:
    from ..language.loader import SpecFiles
    from ..spec import Spec

    files = SpecFiles()
    files.note(Path(base))  # a new file of this name would hide a bundled one
    path, declared = locate(base)
    spec = Spec(path, files=files)
    return files, spec, _pick(spec, base, declared, name)


def _sampled(
    base: str, spec: Spec, recipes: list[Recipe], seed: int | Literal["secret"], workers: Workers
) -> Dataset:
    from .generate import sampled_split

    seed = secret_seed() if seed == "secret" else seed
    scenarios = dict.fromkeys(scenario for recipe in recipes for scenario in recipe.scenarios)
    spec.check(scenarios)
    splits = tuple(sampled_split(spec, recipe, seed, workers) for recipe in recipes)
    return Dataset(base, splits, seed, spec.stored(), also=tuple(scenarios) if len(scenarios) <= 12 else ())


def is_compiled(source: str) -> bool:
    """A folder that only happens to be called like a bundled spec does not hide that spec."""
    base, _ = _split(source)
    return os.path.isdir(base) and (Path(base, storage.MANIFEST).exists() or base not in bundled())


def locate(source: str) -> tuple[Path, str | None]:
    """The spec file that a path or a bundled name stands for, and in the second case that name."""
    if not os.path.isfile(source) and (path := bundled().get(source)):
        return path, source
    if os.path.exists(source):
        if Path(source).suffix in (".jsonl", ".json", ".csv"):
            raise InputError(
                f"{source}: is not a spec. Give a compiled folder, or `driftlab import` the file."
            )
        return Path(source), None
    nearby = [str(path) for path in Path(source).parent.glob("*.drift")]
    match = closest(source, [*nearby, *bundled()])
    hint = f"Did you mean `{match}`?" if match else "`driftlab list` shows the bundled names."
    raise InputError(f"{source}: there is no such file, folder or bundled name. {hint}")


def _split(source: str) -> tuple[str, str | None]:
    """`SOURCE:NAME` as its two parts. The colon may also be part of a path, as in `C:\\specs`."""
    base, _, name = source.rpartition(":")
    is_path = "/" in name or "\\" in name or os.path.exists(source)
    if base and name and not is_path:
        return base, name
    return source, None


def _pick(spec: Spec, base: str, declared: str | None, name: str | None) -> list[Recipe]:
    """The splits that `base:name` means. `declared` is `base` again if that is a bundled name."""
    from ..spec import Recipe

    scenarios, datasets = spec.names("scenario"), spec.names("dataset")
    if declared and not name:
        name = declared
    *owners, member = (name or "").split(".")
    if member in scenarios and all(owner in datasets for owner in owners):
        for owner in reversed(owners or ([declared] if declared in datasets else [])):
            member = spec.member(owner, member)
        return [Recipe(None, (member,))]
    if name in datasets:
        return spec.recipes(name)

    own = [declared] if declared in datasets else spec.names("dataset", own=True)
    recipes = [recipe for dataset in own for recipe in spec.recipes(dataset)]
    if name:
        matching = [recipe for recipe in recipes if recipe.split == name]
        if not matching:
            known = [*(str(recipe.split) for recipe in recipes), *scenarios, *datasets]
            raise InputError(f"{base} has no scenario, split or dataset `{name}`. {suggest(name, known)}")
        recipes = matching
    if len(own) > 1 and (not name or len(recipes) > 1):
        choices = "".join(f"\n  {base}:{dataset}" for dataset in own)
        raise InputError(f"{base} holds several datasets. Name one:{choices}")
    if recipes:
        return recipes

    declared_here = spec.names("scenario", own=True)
    if not declared_here:
        raise InputError(f"{base}: declares no scenario. `driftlab new NAME` writes a starter.")
    playable = [scenario for scenario in declared_here if not spec.is_base(scenario)]
    return [Recipe(None, (scenario,)) for scenario in playable or declared_here]
