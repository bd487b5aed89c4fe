"""`unfreeze inspect`: what a model takes, gives and needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import click

from unfreeze import FrozenModel, TensorInfo, UnfreezeError
from unfreeze.graph.bundle import Signature
from unfreeze.graph.ir import Ref
from unfreeze.graph.shapes import show
from unfreeze.graph.traversal import all_nodes
from unfreeze.model import runner_of
from unfreeze.passes.cut import cut
from unfreeze.runtime.checks import first_dynamic_node, unsupported_ops
from unfreeze.runtime.routes import choose_signature, has_outputs, required_inputs, resolve
from unfreeze.runtime.runner import Runner
from unfreeze.runtime.weights import weight_tensors
from unfreeze.signatures import is_valid_signature
from unfreeze_cli.common import Loading, json_option, loading_options, say, say_json, say_table, show_size

_LARGEST_SHOWN = 5


@click.command("inspect")
@click.argument("source", metavar="MODEL")
@click.option("--signature", metavar="KEY", help="The signature to describe, if not the default one.")
@json_option
@loading_options()
def command(source: str, signature: str | None, as_json: bool, loading: Loading) -> None:
    """Show a model's inputs, outputs, ops and weights, and what runs on which engine."""
    with loading.load(source) as model:
        report = _describe(model, signature)
    if as_json:
        say_json(report)
    else:
        _show(report)


def _describe(model: FrozenModel, key: str | None) -> dict[str, Any]:
    runner = runner_of(model)
    bundle = runner.bundle
    signature = choose_signature(bundle, key, is_needed=False)
    weights = weight_tensors(runner)
    largest = sorted(weights.items(), key=lambda item: -item[1].nbytes)[:_LARGEST_SHOWN]
    return {
        "format": bundle.format,
        "version": model.model_version,
        "tags": bundle.tags,
        "inputs": _tensors(signature.inputs, runner),
        "outputs": _tensors(signature.outputs),
        "signatures": {
            name: {
                "method": s.method_name,
                "servable": is_valid_signature(s),
                "inputs": _tensors(s.inputs),
                "outputs": _tensors(s.outputs),
            }
            for name, s in bundle.signatures.items()
        },
        "labels": bundle.labels,
        "weights": {
            "count": len(weights),
            "values": sum(tensor.size for tensor in weights.values()),
            "bytes": sum(tensor.nbytes for tensor in weights.values()),
            "largest": [
                {"name": n, "dtype": t.dtype, "shape": t.shape, "bytes": t.nbytes} for n, t in largest
            ],
        },
        "ops": dict(Counter(node.op for node in all_nodes(bundle.graph)).most_common()),
        **_needs(runner, signature),
    }


def _tensors(infos: Mapping[str, TensorInfo], runner: Runner | None = None) -> list[dict[str, Any]]:
    """Given the runner, an input is shown as it is checked, since a signature can be wrong."""
    described = []
    for key, info in infos.items():
        ref = Ref.parse(info.name)
        fact = runner.declared(ref) if runner and ref.node in runner.bundle.graph.nodes else info
        described.append({"name": key, "tensor": info.name, "dtype": fact.dtype, "shape": fact.shape})
    return described


def _needs(runner: Runner, signature: Signature) -> dict[str, Any]:
    """What it takes to compute the signature's outputs."""
    graph = runner.bundle.graph
    found: dict[str, Any] = {"needs_async": None, "unsupported_ops": {}, "engines": None, "problem": None}
    try:
        if not signature.outputs:
            choose_signature(runner.bundle, None)
        refs = [resolve(graph, signature.inputs, name, "input") for name in required_inputs(graph, signature)]
        feeds = {ref: runner.declared(ref) for ref in refs}
        fetches = [resolve(graph, signature.outputs, name, "output") for name in signature.outputs]
        fetches = [ref for ref in fetches if has_outputs(graph.nodes[ref.node])]
        needed = cut(graph, {ref: fact for ref, fact in feeds.items() if fact.dtype}, fetches)
        found["needs_async"] = not runner.bundle.is_of_layers and first_dynamic_node(needed) is not None
        found["unsupported_ops"] = unsupported_ops(all_nodes(needed))
        placement = runner.plan(feeds, fetches).placement()
        found["engines"] = {
            "onnxruntime": dict(placement.compiled.most_common()),
            "numpy": dict(placement.numpy.most_common()),
            "regions": placement.regions,
        }
    except UnfreezeError as error:
        found["problem"] = str(error)
    return found


def _show(report: dict[str, Any]) -> None:
    weights = report["weights"]
    tags = f", tags {','.join(report['tags'])}" if report["tags"] else ""
    say(f"Format: {report['format']}, version {report['version']}{tags}")
    say(
        f"Weights: {weights['values']:,} values in {weights['count']} tensors, "
        f"{show_size(weights['bytes'])} decoded"
    )
    if report["labels"]:
        say(f"Labels: {len(report['labels'])}")
    if report["needs_async"] is not None:
        say(f"Needs the async executor: {'yes' if report['needs_async'] else 'no'}")
        say(f"Unsupported ops: {', '.join(report['unsupported_ops']) or 'none'}")
    for side in ("input", "output"):
        rows = [(t["name"], t["tensor"], t["dtype"] or "?", show(t["shape"])) for t in report[f"{side}s"]]
        _section([side.title(), "tensor", "dtype", "shape"], rows)
    _section(
        ["Signature", "servable", "method", "inputs", "outputs"],
        [
            (
                name,
                "yes" if s["servable"] else "no",
                s["method"] or "-",
                *(_keys(s[k]) for k in ("inputs", "outputs")),
            )
            for name, s in report["signatures"].items()
        ],
    )
    rows = [(w["name"], w["dtype"], show(w["shape"]), show_size(w["bytes"])) for w in weights["largest"]]
    _section(["Largest weights", "dtype", "shape", "size"], rows)
    say()
    say(f"Ops in the file: {_counts(report['ops'])}")
    if engines := report["engines"]:
        say(f"On ONNX Runtime, in {engines['regions']} region(s): {_counts(engines['onnxruntime'])}")
        say(f"On NumPy: {_counts(engines['numpy'])}")
    for line in (report["problem"] or "").splitlines():
        say(line)


def _section(headings: list[str], rows: list[Any]) -> None:
    if rows:
        say()
        say_table(headings, rows)


def _keys(tensors: list[dict[str, Any]]) -> str:
    return ", ".join(tensor["name"] for tensor in tensors)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{op} {count}" for op, count in counts.items()) or "nothing"
