"""`rlaif clean`: show, ask, remove."""

import typer
from rich.filesize import decimal

from rlaif_assets import cleaning, locations
from rlaif_assets.cli.console import print_json, reporting, say
from rlaif_assets.store.store import Store


def clean_store(*, yes: bool, served: bool, dry_run: bool, as_json: bool) -> None:
    with reporting(as_json):
        store = Store(locations.store_folder())
        unused = cleaning.find_unused(store, served=served)
    for item in unused:
        say(f"{decimal(item.size):>10}  {item.name}", stderr=as_json)
    total = decimal(sum(item.size for item in unused))
    say(f"{total} in {store.root} can be freed." if unused else f"Nothing in {store.root} is unused.", stderr=as_json)
    if not served and any(store.root.glob("rows/served-*")):
        say("Answers from servers are kept. --served frees the unused ones too.", stderr=as_json)

    removed = []
    if unused and not dry_run and (yes or _confirmed()):
        with reporting(as_json):
            removed = cleaning.remove(store, unused)
    freed = sum(item.size for item in removed)
    if as_json:
        print_json({"unused": {item.name: item.size for item in unused}, "freed": freed})
    elif unused:
        say(f"Freed {decimal(freed)}." if removed else "Nothing was removed.")


def _confirmed() -> bool:
    try:
        return typer.confirm("Remove it?", err=True)
    except typer.Abort:  # nobody is there to answer
        return False
