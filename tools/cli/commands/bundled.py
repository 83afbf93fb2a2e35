"""Commands that show what comes with driftlab: list, prompts."""

from __future__ import annotations

import shutil
from pathlib import Path

import click

from .. import options
from ..display.console import heading, note, say_json, table


@click.command("list")
@options.as_json
def list_(as_json: bool) -> None:
    """List the installed protocols, agents and methods, and the bundled scenarios and datasets."""
    from ....compiler.datasets.bundled import index
    from ....eventlog.registry import names_for, package_of, protocols

    installed = [{"name": name, "package": package_of(name)} for name in protocols()]
    declared = index().declared
    scenarios = [{"name": each.name, "protocol": each.protocol} for each in declared if each.protocol]
    datasets = [{"name": each.name, "splits": each.splits} for each in declared if each.splits]
    agents = [{"name": name, "protocol": p} for p in protocols() for name in names_for("agent", p)]
    methods = [{"name": name, "protocol": p} for p in protocols() for name in names_for("method", p)]
    if as_json:
        listed = {"scenarios": scenarios, "datasets": datasets, "agents": agents, "methods": methods}
        say_json({"schema": 1, **listed, "protocols": installed})
        return
    heading("Protocols")
    table(("name", "package"), ((each["name"], each["package"]) for each in installed))
    heading("\nDatasets")
    table(("name", "splits"), ((each["name"], ", ".join(each["splits"])) for each in datasets))
    for title, entries in {"Scenarios": scenarios, "Agents": agents, "Methods": methods}.items():
        heading(f"\n{title}")
        names = {p: ", ".join(each["name"] for each in entries if each["protocol"] == p) for p in protocols()}
        table(("protocol", "names"), (row for row in names.items() if row[1]))


@click.command()
@click.option("-o", "--output", metavar="DIR", required=True, help="A folder that does not exist yet.")
def prompts(output: str) -> None:
    """Write out the prompt templates, to edit and pass to `run --prompts`."""
    from ....compiler import InputError
    from ....eventlog.registry import protocols
    from ....prompts import FOLDER
    from ....runtime.core.protocol import protocol_named

    own_folders = {name: protocol_named(name).prompt_folder for name in protocols()}
    ignore = shutil.ignore_patterns("*.py", "py.typed", "__pycache__")
    try:
        shutil.copytree(FOLDER, Path(output), ignore=ignore)
        for name, folder in own_folders.items():
            if folder is not None:
                shutil.copytree(folder, Path(output, name), ignore=ignore)
    except OSError as error:
        raise InputError(f"{output}: cannot be created: {error.strerror or error}.") from None
    note(f"Wrote the templates to {output}. Keep those that you change, and pass --prompts {output}")
