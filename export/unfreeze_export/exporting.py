"""The steps of an export: choose, fit, run the source, write, run what was written, publish."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from unfreeze.errors import listed
from unfreeze.graph.traversal import all_nodes
from unfreeze.model import FrozenModel
from unfreeze.options import Address, LoadKeywords, Options
from unfreeze_export import verifying, writers
from unfreeze_export.building import finish, fit_to_target
from unfreeze_export.comparing import worst_differences
from unfreeze_export.destination import Destination
from unfreeze_export.marks import is_shard, quantized_kinds
from unfreeze_export.report import Counts, Report, constant_bytes, count_nodes
from unfreeze_export.seeding import Trial
from unfreeze_export.selecting import select
from unfreeze_export.settings import WEB_TARGETS, Settings, SettingsKeywords
from unfreeze_export.sources import Source, local_paths, opened, split_keywords

_RANDOM = ("Random", "TruncatedNormal", "Multinomial")


class ExportKeywords(SettingsKeywords, LoadKeywords, total=False):
    pass


def export(
    source: Source,
    dest: Address,
    *,
    manifest_url: Address | None = None,
    request_options: Mapping[str, Any] | None = None,
    **keywords: Unpack[ExportKeywords],
) -> Report:
    """Do what `unfreeze export` does. The keywords are its flags, and those of `load_frozen_model`.

    Either `dest` appears whole, and computes what the source does, or an `UnfreezeError` says why not.
    """
    loading, others = split_keywords(keywords)
    settings = Settings(**others)
    destination = Destination.at(dest, is_folder=settings.to in writers.FOLDER_TARGETS, force=settings.force)
    destination.check(*local_paths(source, manifest_url))
    with destination.staged() as draft:
        with opened(source, manifest_url, request_options, loading) as model:
            report, trials, is_random = _write(model, draft, settings)
        if trials:  # by now nothing of the source is in memory
            calls = [trial.inputs for trial in trials]
            results = verifying.run_artifact(draft, settings.to, calls, Options(**loading))
            differences = worst_differences([trial.outputs for trial in trials], results)
            verifying.require_agreement(differences, report.tolerance, settings, is_random=is_random)
            report = dataclasses.replace(report, differences=differences)
    return dataclasses.replace(report, dest=Path(os.path.expanduser(dest)))


def _write(model: FrozenModel, draft: Path, settings: Settings) -> tuple[Report, list[Trial], bool]:
    """Gives the report so far, what the artifact must compute, and whether the model draws random numbers."""
    selection = select(model, settings)
    frozen = selection.frozen()
    fitted = fit_to_target(frozen, selection, settings)
    artifact = finish(fitted, selection, settings)
    notes = [*selection.notes, *fitted.notes, *artifact.notes, *writers.write(artifact, draft, settings)]
    if artifact.metadata and settings.to != "graph-model":
        notes.append(f"This target has no place for {listed(artifact.metadata)}; the --json report has them.")
    trials = []
    if settings.verify:
        trials = [artifact.renamed(t) for t in verifying.fitted_trials(selection, fitted, settings.sample)]
        notes += verifying.trial_notes(trials)

    files = {path.name: path.stat().st_size for path in sorted(draft.parent.rglob("*")) if path.is_file()}
    shard_bytes = sum(size for name, size in files.items() if is_shard(name))
    stored = shard_bytes if settings.to in WEB_TARGETS else constant_bytes(artifact.graph)
    tolerance = verifying.default_tolerance(frozen, quantized_kinds(draft) if settings.quantizations else ())
    report = Report(
        target=settings.to,
        dest=draft,
        files=files,
        inputs=tuple(artifact.signature.inputs.values()),
        outputs=tuple(artifact.signature.outputs.values()),
        before=Counts(*count_nodes(selection.runner.bundle.graph), constant_bytes(frozen)),
        after=Counts(*count_nodes(artifact.graph, artifact.initializer), stored),
        differences=(),
        tolerance=tolerance if settings.tolerance is None else settings.tolerance,
        metadata=artifact.metadata,
        notes=tuple(notes),
    )
    is_random = any(node.op.startswith(_RANDOM) for node in all_nodes(artifact.graph))
    return report, trials, is_random
