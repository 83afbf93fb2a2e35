"""The SQL that finds runs and events. All of it goes by the one index, on run, episode, repeat and type."""

from __future__ import annotations

from functools import cache

from ..events import Data

# Hops through the index from one name to the next, so it costs the same however long the runs are.
RUN_NAMES = """
WITH RECURSIVE names(run) AS (
    SELECT min(run) FROM events
    UNION ALL
    SELECT (SELECT min(run) FROM events WHERE run > names.run) FROM names WHERE run IS NOT NULL
)
SELECT run FROM events WHERE run IN names AND episode = '' AND repeat = 0 AND type = 'started' ORDER BY id
"""

# Hops likewise through a run's episodes and their repeats. The run is the first parameter.
_PLAYS = """
WITH RECURSIVE episodes(name) AS (
    SELECT min(episode) FROM events WHERE run = ?1
    UNION ALL
    SELECT (SELECT min(episode) FROM events WHERE run = ?1 AND episode > name)
    FROM episodes WHERE name IS NOT NULL
), plays(name, number) AS (
    SELECT name, (SELECT min(repeat) FROM events WHERE run = ?1 AND episode = name) FROM episodes
    UNION ALL
    SELECT name, (SELECT min(repeat) FROM events WHERE run = ?1 AND episode = name AND repeat > number)
    FROM plays WHERE number IS NOT NULL
)
"""

_INHERITED = "SELECT id FROM inherited JOIN events ON id = event WHERE inherited.run = ?1"


@cache
def events(columns: tuple[str, ...], kinds: tuple[type[Data], ...]) -> str:
    """Selects the events of a run that are of some kinds, in order, with the inherited ones.

    Its parameters are the run, and then a value for each of `columns`.
    """
    tests = ["run = ?1", *(f"{column} = ?{number}" for number, column in enumerate(columns, 2))]
    if kinds:
        tests.append(f"type IN ({', '.join(repr(kind.__name__.lower()) for kind in kinds)})")
    wanted = " AND ".join(tests)
    ids = f"SELECT id FROM history WHERE {wanted}"
    if kinds and not columns:
        # The type comes last in the index, so that query would walk over every event of the run.
        own = f"SELECT id FROM plays CROSS JOIN events ON episode = name AND repeat = number WHERE {wanted}"
        ids = f"{_PLAYS} {own} UNION ALL {_INHERITED} AND {tests[-1]}"
    # Only ids are sorted, so that a long run is never held in memory.
    return (
        "SELECT run, episode, repeat, task, place, time, id, type, version, data FROM events "
        f"WHERE id IN ({ids}) ORDER BY id"
    )
