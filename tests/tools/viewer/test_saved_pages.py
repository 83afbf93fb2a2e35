"""A page that an earlier viewer saved is served only while it is just what would be made anew."""

import os
import shutil
import sys
import time
from types import ModuleType

import pytest

from driftlab import runtime
from driftlab.eventlog import merge
from driftlab.eventlog.store.writer import Writer
from driftlab.tools.viewer import Viewer, cache, routes
from tests.support.explore import pumps, sql

PAGE = "/episodes"
TICK = 0.02
OTHER_CHOICES = "UPDATE events SET data = replace(data, '\"chosen\":0', '\"chosen\":1') WHERE type = 'judged'"


class Site:
    """`made` counts the pages that were not served from the folder."""

    def __init__(self, folder, monkeypatch):
        self.log, self.cache, self.made = folder / "log.db", folder / "cache", 0
        self._monkeypatch = monkeypatch
        make = routes.page

        def counted(request):
            self.made += 1
            return make(request)

        monkeypatch.setattr(routes, "page", counted)
        monkeypatch.setattr(cache, "SETTLING_SECONDS", TICK)
        # Earlier tests leave plug-ins whose files are gone, and with such a module nothing is saved.
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__file__", None)
            if isinstance(file, str) and not os.path.exists(file):
                monkeypatch.delitem(sys.modules, name)

    def viewer(self, cached=True):
        """As if in a new process, a moment after the last change to any file."""
        time.sleep(2 * TICK)
        self._monkeypatch.setattr(cache, "_LOADED_AT", time.time())
        return Viewer([self.log], cache=self.cache if cached else None)

    def page(self, path=PAGE, cached=True):
        with self.viewer(cached) as viewer:
            status, html = viewer.page(path, "")
        assert status == 200
        return html


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("played")
    for seed in (0, 1):
        runtime.run(pumps(folder), folder / f"{seed}.db", agent="random", episodes=2, seed=seed)
    return folder


@pytest.fixture
def site(played, tmp_path, monkeypatch):
    shutil.copy(played / "0.db", tmp_path / "log.db")
    return Site(tmp_path, monkeypatch)


@pytest.mark.parametrize("path", ["/", "/episodes"])
def test_a_saved_page_is_the_page_that_would_be_made_and_the_log_is_untouched(site, path):
    stored = site.log.read_bytes()
    first, second = site.page(path), site.page(path)
    assert site.made == 1
    assert first == second == site.page(path, cached=False)
    assert (site.log.read_bytes(), list(site.log.parent.glob("log.db-*"))) == (stored, [])


def grown(log, played):
    runtime.run(pumps(log.parent), log, agent="oracle", episodes=1)


def forked(log, played):
    runtime.fork(log, at="after", name="fork", agent="oracle")


def merged_into(log, played):
    merge([played / "1.db"], log)


def replaced(log, played):
    shutil.copy2(played / "1.db", log.with_name("other.db")).replace(log)


def edited_with_its_date_put_back(log, played):
    before = log.stat()
    sql(log, OTHER_CHOICES)
    os.utime(log, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert log.stat().st_size == before.st_size


@pytest.mark.parametrize("change", [grown, forked, merged_into, replaced, edited_with_its_date_put_back])
def test_a_log_that_changed_is_read_again_by_a_new_viewer_and_by_one_that_is_open(site, played, change):
    with site.viewer() as open_viewer:
        _, before = open_viewer.page(PAGE, "")
        stale = shutil.copytree(site.cache, site.cache.with_name("stale"))
        change(site.log, played)
        now = site.page(cached=False)
        assert open_viewer.page(PAGE, "")[1] == site.page() == now != before
    site.cache = stale
    assert site.page() == now


def test_nothing_is_saved_or_served_while_commits_are_in_the_wal_file(site):
    before = site.page()
    with Writer(site.log):
        sql(site.log, OTHER_CHOICES)
        assert site.page() == site.page(cached=False) != before
        site.page()
    assert site.made == 4


def test_nothing_is_saved_of_a_log_that_could_change_within_the_same_tick(site, monkeypatch):
    with site.viewer() as viewer:
        monkeypatch.setattr(cache, "SETTLING_SECONDS", 60)
        monkeypatch.setattr(cache, "_LOADED_AT", time.time() + 60)
        viewer.page(PAGE, "")
    assert not site.cache.exists()


def test_a_change_to_any_loaded_module_ends_a_page_and_keeps_the_old_process_from_saving(site, monkeypatch):
    source, module = site.log.with_name("helper.py"), ModuleType("helper")
    source.write_text("WEIGHT = 1")
    module.__file__ = str(source)
    monkeypatch.setitem(sys.modules, "helper", module)
    site.page()
    with site.viewer() as old_process:
        source.write_text("WEIGHT = 2")
        time.sleep(2 * TICK)
        old_process.page(PAGE, "")
    site.page()
    assert site.made == 3
    site.page()
    assert site.made == 3


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"pumps" + data[104:]],
    ids=["empty", "cut short", "altered"],
)
def test_a_damaged_page_is_made_anew(site, damage):
    before = site.page()
    (file,) = site.cache.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert (site.page(), site.page(), site.made) == (before, before, 2)


def test_a_folder_that_cannot_be_made_is_done_without(site):
    site.cache.write_text("a file is in the way")
    assert site.page() == site.page(cached=False)


def test_no_transcript_is_saved(site):
    with site.viewer() as viewer:
        assert viewer.page("/episode", "episode=pumps-0000")[0] == 200
    assert not site.cache.exists()
