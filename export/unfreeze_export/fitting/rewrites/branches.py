"""Every choice between functions as an If on a bool."""

from unfreeze.graph.draft import Draft
from unfreeze.graph.dtypes import DType
from unfreeze.graph.ir import Graph, Node, Ref, placeholder_node
from unfreeze.passes.rewiring import Names
from unfreeze_export.fitting.kit import Kit
from unfreeze_export.fitting.rules import Fitter, Result, Rules

RULES = Rules()
"""These are tried on every node, before the others."""


@RULES("If", "StatelessIf")
def scalar_condition(k: Fitter, node: Node) -> Result:
    condition, *arguments = node.inputs
    if k[condition].rank not in (0, None):
        return k.again(node, k.op("Greater", k.op("Size", condition), 0), arguments)
    if k[condition].dtype != DType.bool_:
        return k.again(node, k.op("NotEqual", condition, k.op("ZerosLike", condition)), arguments)
    return None


@RULES("Case", "StatelessCase")
def chain_of_ifs(k: Fitter, node: Node) -> Result:
    *others, last = (_taking_index(branch) for branch in node.attrs["branches"])
    choices = list(enumerate(others)) or [(0, last)]

    def choose(kit: Kit, arguments: list[Ref], number: int, branch: Graph, otherwise: Graph) -> list[Ref]:
        condition = kit.op("Equal", arguments[0], number)
        branches = {"then_branch": branch, "else_branch": otherwise}
        return kit.ops("If", condition, arguments, Tout=node.attrs["Tout"], **branches)

    for number, branch in reversed(choices[1:]):
        draft = Draft()
        arguments = [draft.placeholder(k.dtype(x), k[x].shape) for x in node.inputs]
        results = choose(Kit(draft), arguments, number, branch, last)
        last = draft.graph(arguments, results, name=f"{branch.name}_or_later")
    return choose(k, list(node.inputs), *choices[0], last)


def _taking_index(function: Graph) -> Graph:
    index = placeholder_node(Names(function.nodes).fresh("index"), DType.int32, ())
    return function.replace([index, *function], inputs=[index.name, *function.inputs])
