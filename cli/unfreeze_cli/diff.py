"""`unfreeze diff`"""

import dataclasses
from typing import Any

import click

from unfreeze.errors import listed
from unfreeze_cli.choosing import choice_options, say_differences
from unfreeze_cli.common import Loading, json_option, loading_options, say, say_json
from unfreeze_export import Comparison, diff


@click.command("diff", short_help="Compare two models, and find where they part.")
@click.argument("a")
@click.argument("b")
@choice_options
@loading_options(engine="numpy")
@json_option
def command(a: str, b: str, loading: Loading, as_json: bool, **choice: Any) -> None:
    """Run the models A and B on the same inputs. The status is 1 if they differ.

    --manifest is for A. --tags and --signature are for A, and for B too if it has them.
    """
    with loading.keywords(a) as keywords:
        comparison = diff(
            a, b, manifest_url=loading.manifest, request_options=loading.request_options, **keywords, **choice
        )
    if as_json:
        say_json(dataclasses.asdict(comparison) | {"agrees": comparison.agrees})
    else:
        _say_comparison(comparison)
    click.get_current_context().exit(0 if comparison.agrees else 1)


def _say_comparison(comparison: Comparison) -> None:
    say_differences(comparison.differences)
    say()
    for note in comparison.notes:
        say(f"Note: {note}")
    verdict = "agree within" if comparison.agrees else "differ by more than"
    say(f"The models {verdict} {comparison.tolerance:g}.")
    if parting := comparison.parting:
        say(f"They first part at node {parting.node!r} ({parting.op}): {parting.difference.detail}.")
        if parting.constants:
            say(f"Its constants differ: {listed(parting.constants)}.")
