"""A Hub id gives the dataset that LeRobot would open. The Hub is a mock."""

from types import SimpleNamespace

import pytest
from huggingface_hub.errors import LocalEntryNotFoundError, RevisionNotFoundError
from lerobot_files import write_v3

import composer
from composer.recipe.data import Data
from composer.system.errors import InputError


class NoRevision(RevisionNotFoundError):
    def __init__(self):
        Exception.__init__(self)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Each revision of a dataset has one episode, whose instruction is the revision's name."""
    hub = SimpleNamespace(revisions=["main", "v2.1", "mended"], cached=[], online=True, asked=[])

    def download(repo, repo_type, revision, local_files_only):
        hub.asked.append(repo)
        if revision not in hub.cached and (local_files_only or not hub.online):
            raise LocalEntryNotFoundError("no connection")
        if revision not in hub.revisions:
            raise NoRevision
        return write_v3(tmp_path / "hub" / revision, [2], tasks=[revision])

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return hub


def opened(name):
    return composer.open_dataset(Data(root=name).root).spans[0].instruction


def test_the_formats_tag_comes_before_main_and_a_named_revision_before_both(hub):
    assert (opened("someone/arm"), opened("someone/arm@mended")) == ("v2.1", "mended")
    hub.revisions.remove("v2.1")
    assert opened("someone/arm") == "main"
    with pytest.raises(InputError, match="no revision typo"):
        opened("someone/arm@typo")


def test_the_users_own_copy_comes_first(hub, tmp_path):
    write_v3(tmp_path / "home/someone/arm", [2], tasks=["edited"])
    assert opened("someone/arm") == "edited" and not hub.asked
    assert opened("someone/arm@main") == "main"


def test_offline_the_cached_revision_is_opened(hub):
    hub.online = False
    with pytest.raises(InputError, match="no connection"):
        opened("someone/arm")
    hub.cached = ["v2.1", "main"]
    assert opened("someone/arm") == "v2.1"


def test_a_mistyped_folder_is_not_looked_for_on_the_hub(hub, tmp_path):
    write_v3(tmp_path / "data/own", [2])
    with pytest.raises(InputError, match="no folder"):
        composer.open_dataset("data/onw")
    assert not hub.asked
