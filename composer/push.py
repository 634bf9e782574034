"""Uploads a policy to the Hugging Face Hub, with a model card. It is private unless you ask."""

from pathlib import Path

from composer.policy.card import model_card
from composer.policy.config import COPY_AGAIN, FILES, read_json, read_stored
from composer.policy.lerobot_config import LEROBOT_CONFIG, lerobot_json
from composer.policy.settings import load_evaluation
from composer.system.command import parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError
from composer.system.hub_ids import HUB_ID, first_line


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("push", __doc__)
    parser.add_argument("run", help="a run folder, or its policy/")
    parser.add_argument("repo", metavar="OWNER/NAME", help="it is created if it does not exist")
    parser.add_argument("--public", action="store_true", help="let anyone download it")
    options = parser.parse_args(arguments)
    address = push_to_hub(options.run, options.repo, public=options.public)
    console.print(f"Pushed to {address}    composer.load({options.repo!r})")


def push_to_hub(run: str | Path, repo: str, *, public: bool = False) -> str:
    """Uploads the policy and its card in one commit, and returns the repository's address."""
    from huggingface_hub import CommitOperationAdd, HfApi, errors

    if not HUB_ID.fullmatch(repo) or "@" in repo:
        raise InputError(f"'{repo}' is no Hub id. Write it as OWNER/NAME.")
    files = _files(Path(run).expanduser(), repo)
    api = HfApi()
    try:
        address = api.create_repo(repo, private=not public, exist_ok=True)
        is_private = api.model_info(repo).private
        if not (is_private or public):
            raise InputError(
                f"'{repo}' exists, and is public. Nothing was uploaded. "
                "Add --public (in Python, public=True), or choose another name."
            )
        additions = [CommitOperationAdd(name, content) for name, content in files.items()]
        api.create_commit(repo, additions, commit_message="Upload a policy")
        if is_private and public:
            api.update_repo_settings(repo, private=False)
    except (OSError, errors.HTTPError) as error:  # type: ignore[attr-defined]
        raise InputError(
            f"The Hub did not take '{repo}' ({first_line(error)}). "
            "Check the network and the owner's name, and run: hf auth login"
        ) from error
    return str(address)


def _files(run: Path, repo: str) -> dict[str, Path | bytes]:
    """By name, so that nothing else that lies in the folder is uploaded."""
    folder, _, spec, *_ = read_stored(run)
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise InputError(f"'{folder}' has no {missing[0]}. {COPY_AGAIN}")
    results = read_json(run / "results.json") if (run / "results.json").is_file() else {}
    card = model_card(repo, spec, load_evaluation(run, []), results)
    written = {"README.md": card.encode(), LEROBOT_CONFIG: lerobot_json(spec).encode()}
    return {**{name: folder / name for name in FILES}, **written}


if __name__ == "__main__":
    run_command(main)
