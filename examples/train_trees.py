"""Train gradient-boosted trees on a small table, in a graph built with NodeDefBuilder.

The model gets a regression signature, so it is then asked with tf.Examples, as a server would ask it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from unfreeze import FrozenModel
from unfreeze.graph import Graph, NodeDefBuilder
from unfreeze.signatures import TensorInfo, make_examples, regression_signature_def

COLUMNS = ("area", "age", "distance")
BUCKETS = 32
DEPTH = 3
MAX_SPLITS = 2**DEPTH - 1


def make_table(rows: int, seed: int) -> tuple[list[dict[str, float]], np.ndarray]:
    """Made-up flats, and their prices."""
    random = np.random.default_rng(seed)
    table = random.uniform([30, 0, 0], [150, 80, 20], (rows, 3))
    area, age, distance = table.T
    prices = area * np.where(distance < 5, 5, 3) - age + random.normal(0, 10, rows)
    return [dict(zip(COLUMNS, row, strict=True)) for row in table.tolist()], prices


class Nodes:
    """Collects nodes. An input is a node, or a list of nodes or of their `outputs`."""

    def __init__(self) -> None:
        self.made: list[Any] = []

    def add(self, name: str, op: str, *inputs: Any, **attrs: Any) -> Any:
        builder = NodeDefBuilder(name, op)
        for source in inputs:
            builder.input(source)
        for key, value in attrs.items():
            builder.attr(key, value)
        self.made.append(builder.finalize())
        return self.made[-1]

    def const(self, value: Any, dtype: str = "float32") -> Any:
        array = np.array(value, object if dtype == "string" else dtype)
        return self.add(f"const_{len(self.made)}", "Const", value=array, dtype=dtype)


def outputs(node: Any, dtype: str, group: int = 0) -> list[tuple[str, int, str]]:
    """One output for each column. `group` picks among several such lists."""
    return [(node.name, group * len(COLUMNS) + column, dtype) for column in range(len(COLUMNS))]


def parse_columns(nodes: Nodes) -> list[tuple[str, int, str]]:
    parsed = nodes.add(
        "columns",
        "ParseExample",
        nodes.add("examples", "Placeholder", dtype="string", shape=[-1]),
        nodes.const([], "string"),
        [],
        [nodes.const(column, "string") for column in COLUMNS],
        [nodes.const([]) for _ in COLUMNS],  # no defaults: every column is required
        sparse_types=[],
        dense_shapes=[() for _ in COLUMNS],
    )
    return outputs(parsed, "float32")


def bucketize(nodes: Nodes, columns: list[tuple[str, int, str]]) -> list[tuple[str, int, str]]:
    """The columns' buckets, whose boundaries the targets `observe` and then `flush` find."""
    streams = nodes.add("streams", "BoostedTreesQuantileStreamResourceHandleOp")
    epsilon, count = nodes.const(0.01), nodes.const(len(COLUMNS), "int64")
    nodes.add("create_streams", "BoostedTreesCreateQuantileStreamResource", streams, epsilon, count)
    summaries = nodes.add(
        "summaries", "BoostedTreesMakeQuantileSummaries", columns, nodes.const([1]), epsilon
    )
    nodes.add(
        "observe", "BoostedTreesQuantileStreamResourceAddSummaries", streams, outputs(summaries, "float32")
    )
    size = nodes.const(BUCKETS, "int64")
    nodes.add("flush", "BoostedTreesQuantileStreamResourceFlush", streams, size, generate_quantiles=True)
    edges = nodes.add(
        "edges", "BoostedTreesQuantileStreamResourceGetBucketBoundaries", streams, num_features=len(COLUMNS)
    )
    return outputs(nodes.add("buckets", "BoostedTreesBucketize", columns, outputs(edges, "float32")), "int32")


def add_training(nodes: Nodes, trees: Any, buckets: list[tuple[str, int, str]]) -> None:
    """The target `grow` adds a layer to the last tree, to lower the squared error."""
    labels = nodes.add("labels", "Placeholder", dtype="float32", shape=[-1, 1])
    roots = nodes.add("roots", "ZerosLike", buckets[0])
    uncached = nodes.add("uncached", "Sub", roots, nodes.const(1, "int32"))
    walked = nodes.add(
        "walked", "BoostedTreesTrainingPredict", trees, roots, uncached, buckets, logits_dimension=1
    )
    gradients = nodes.add("gradients", "Sub", walked, labels)
    nodes.add("loss", "Mean", nodes.add("squares", "Square", gradients), nodes.const([0, 1], "int32"))
    stats = nodes.add(
        "stats",
        "BoostedTreesMakeStatsSummary",
        (walked.name, 2, "int32"),
        gradients,
        nodes.add("hessians", "OnesLike", gradients),
        buckets,
        max_splits=MAX_SPLITS,
        num_buckets=BUCKETS,
    )
    states = nodes.add("states", "BoostedTreesGetEnsembleStates", trees)
    best = nodes.add(
        "best",
        "BoostedTreesCalculateBestGainsPerFeature",
        (states.name, 4, "int32"),
        outputs(nodes.add("stats_by_column", "Unpack", stats, num=len(COLUMNS)), "float32"),
        *map(nodes.const, (0, 1, 0, 0)),  # l1, l2, tree complexity, least node weight
        max_splits=MAX_SPLITS,
    )
    kinds = ("int32", "float32", "int32", "float32", "float32")
    nodes.add(
        "grow",
        "BoostedTreesUpdateEnsemble",
        trees,
        nodes.const(range(len(COLUMNS)), "int32"),
        *(outputs(best, dtype, group) for group, dtype in enumerate(kinds)),
        nodes.const(DEPTH, "int32"),
        nodes.const(0.3),  # the learning rate
        pruning_mode=0,
    )


def build_model(**options: Any) -> FrozenModel:
    nodes = Nodes()
    buckets = bucketize(nodes, parse_columns(nodes))
    trees = nodes.add("trees", "BoostedTreesEnsembleResourceHandleOp")
    nodes.add(
        "create_trees",
        "BoostedTreesCreateEnsemble",
        trees,
        nodes.const(0, "int64"),
        nodes.const("", "string"),
    )
    nodes.add("price", "BoostedTreesPredict", trees, buckets, logits_dimension=1)
    add_training(nodes, trees, buckets)
    signature = regression_signature_def(
        TensorInfo("examples", (-1,), "string"), TensorInfo("price", (-1, 1), "float32")
    )
    return FrozenModel.from_graph(Graph(nodes.made), signatures={"serving_default": signature}, **options)


def train(model: FrozenModel, rows: list[Mapping[str, float]], prices: np.ndarray, trees: int) -> list[float]:
    """Gives the loss before each step."""
    feeds = {"examples": make_examples(rows), "labels": prices[:, None]}
    for targets in (["create_streams", "create_trees"], ["observe"], ["flush"]):
        model.run(feeds, [], targets=targets)
    return [float(model.run(feeds, ["loss"], targets=["grow"])["loss"]) for _ in range(trees * DEPTH)]


def main() -> None:
    with build_model() as model:
        losses = train(model, *make_table(500, seed=0), trees=30)
        print(f"Squared error on the training table: {losses[0]:.0f} at first, {losses[-1]:.0f} at last")
        rows, prices = make_table(5, seed=1)
        for guess, price in zip(model.predict(make_examples(rows))[:, 0], prices, strict=True):
            print(f"predicted {guess:.0f}, sold for {price:.0f}")


if __name__ == "__main__":
    main()
