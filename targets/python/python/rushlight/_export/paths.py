"""Finds the parts of a graph whose values a calibrated int8 range would spoil.

They are the tails of float outputs, state that accumulates, and arithmetic on an index. Each is a
path that no layer with weights interrupts, so more precision there costs few cycles.
"""

import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from torch.fx import Graph, Node

from rushlight._export import recurrent
from rushlight._export.functional import Functional, is_float, operator_name
from rushlight._export.roles import JOINS, WEIGHTS, is_move, is_put

_PRODUCTS = (*WEIGHTS, "aten::bmm")


@dataclass(frozen=True)
class Paths:
    tails: set[Node]
    """What follows a float output's last layers with weights, and the inputs that it reads."""
    last_layers: set[Node]
    """Those layers. Their sums are not rounded to a calibrated range."""
    unrounded: set[Node]
    """The other nodes that stay in float by design: indices, and a recurrent layer's state."""
    accumulators: set[Node]
    """Buffers, with the arithmetic that feeds each back into itself."""

    @staticmethod
    def of(model: Functional, integer_io: bool, carried: Mapping[int, int]) -> "Paths":
        """`carried` has the output that each of some inputs is fed back from."""
        graph, buffers = model.module.graph, len(model.state)
        arguments, values = graph.find_nodes(op="placeholder"), graph.output_node().args[0]
        outputs = values[len(model.written) :]
        # A cache after each layer would make every layer a last one.
        caches = {
            outputs[index]
            for at, index in carried.items()
            if index and not _accumulating(arguments[buffers + at], outputs[index])
        }
        tails, last_layers = set[Node](), set[Node]()
        for output in () if integer_io else set(filter(is_float, outputs)) - caches:
            tail = _tail(output)
            last_layers |= set(filter(_has_sums, tail))
            tails |= {node for node in tail if not _has_sums(node)}
        unrounded = _index_arithmetic(graph) | _continued_state(graph)
        accumulators = {
            node
            for position, value in zip(model.written, values, strict=False)
            if position < buffers
            for node in _accumulating(arguments[position], value)
        }
        return Paths(tails, last_layers, unrounded, accumulators)

    @property
    def floating(self) -> set[Node]:
        """The nodes that get no integer role. A move keeps its own, since it rounds nothing."""
        return {node for node in self.tails if not is_move(node)} | self.unrounded


def continue_recurrent_state(model: Functional, carried: Collection[int], integer_io: bool) -> None:
    """Has each recurrent layer whose state lasts from call to call keep that state as floats.

    `carried` are the inputs that the caller is known to feed back. A cell's are taken to be.
    """
    graph = model.module.graph
    arguments = graph.find_nodes(op="placeholder")
    buffers, inputs = arguments[: len(model.state)], arguments[len(model.state) :]
    for node in filter(recurrent.is_recurrent, list(graph.nodes)):
        is_cell = node.args[recurrent.INPUT].meta["val"].shape[1] == 1
        fed_back = [] if integer_io else inputs if is_cell else [inputs[at] for at in carried]
        first = recurrent.first_state(node)
        if first and not _closure([first], _operands).isdisjoint([*buffers, *fed_back]):
            node.meta[recurrent.CONTINUED] = True
            if not recurrent.is_lstm(node):
                _read_unrounded_state(model, node, integer_io)
    model.module.recompile()


def positions(node: Node) -> int | None:
    """If `node` is an index that the model has searched for, the number of its possible values."""
    if operator_name(node) in ("aten::argmax", "aten::argmin"):
        search, dim = node, (*node.args, None)[1]
    elif node.target is operator.getitem and node.args[1] == 1:
        search, dim = node.args[0], (*node.args[0].args, -1, -1)[2]
        if operator_name(search) != "aten::topk":
            return None
    else:
        return None
    searched = search.args[0].meta["val"]
    count = searched.numel() if dim is None or not searched.dim() else searched.shape[dim]
    return count if isinstance(count, int) else None


def after_indices(graph: Graph) -> set[Node]:
    """The indices, and what is computed from them without weights."""
    return _following(graph, filter(positions, graph.nodes))


def _has_weights(node: Node) -> bool:
    if operator_name(node) in _PRODUCTS:
        factors = node.args[operator_name(node) == "aten::addmm" :][:2]
        return any(it.op == "get_attr" for it in factors)
    return recurrent.is_recurrent(node) or _is_embedding(node)


def _is_embedding(node: Node) -> bool:
    return is_move(node) and node.args[0].op == "get_attr"


def _has_sums(node: Node) -> bool:
    position = WEIGHTS.get(operator_name(node))
    return position is not None and node.args[position].op == "get_attr"


def _operands(node: Node) -> list[Node]:
    """The variable tensors that reach `node` by a way without weights."""
    if recurrent.is_continued_state(node):
        return [recurrent.first_state(node.args[0])]
    return [] if _has_weights(node) else [it for it in node.all_input_nodes if it.op != "get_attr"]


def _closure(start: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    found, pending = set(), list(start)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += neighbours(node)
    return found


def _ancestors(start: Iterable[Node]) -> set[Node]:
    """`start`, and all that it is computed from."""
    return _closure(start, lambda node: node.all_input_nodes)


def _following(graph: Graph, start: Iterable[Node]) -> set[Node]:
    """`start`, and the nodes that it reaches without weights."""
    found = set(start)
    for node in graph.nodes:
        if node.op != "output" and not found.isdisjoint(_operands(node)):
            found.add(node)
    return found


def _tail(output: Node) -> set[Node]:
    """The nodes from the last layers with weights to `output`, and from the inputs that they read.

    It leaves out a tensor that lies between two layers with weights, as a residual connection does.
    Following that back would put much of the network in float.
    """
    layers = list(filter(_has_weights, _ancestors([output])))
    before = _ancestors(it for layer in layers for it in layer.all_input_nodes)
    between = before & _closure(layers, lambda it: it.users)
    # A cache that is written at a position takes the place of weights, and stays in integers.
    between |= {it for it in _ancestors([output]) if _reads_a_cache(it)}
    if _reads_a_cache(_moved(output)):
        return set()
    tail = _closure([output], lambda node: [it for it in _operands(node) if it not in between])
    for table in filter(_is_embedding, tail):
        # It would have to be stored as floats. That is right for a table of positions, say.
        if not any(map(positions, _ancestors([table]))):
            return set()
    # A recurrent layer gives its hidden state in the scale in which it reads it again.
    return {node for node in tail if not recurrent.is_recurrent(node) and not _is_hidden(node)}


def _moved(node: Node) -> Node:
    """The tensor whose elements `node` has."""
    while is_move(node):
        node = node.args[0]
    return node


def _reads_a_cache(node: Node) -> bool:
    """Whether it is a product with a buffer that has been written at a position."""
    operands = map(_moved, node.all_input_nodes) if operator_name(node) in _PRODUCTS else ()
    return any(is_put(it) and it.args[0].op == "placeholder" for it in operands)


def _is_hidden(node: Node) -> bool:
    is_result = node.target is operator.getitem and recurrent.is_recurrent(node.args[0])
    return is_result and not recurrent.is_continued_state(node)


def _index_arithmetic(graph: Graph) -> set[Node]:
    """The floats that are computed from indices alone."""
    found = set[Node]()
    for node in graph.nodes:
        operands = _operands(node) if node.op == "call_function" else []
        if positions(node) or (operands and found.issuperset(operands)):
            found.add(node)
    return set(filter(is_float, found))


def _only_stores(node: Node) -> bool:
    return is_move(node) or is_put(node) or operator_name(node) in JOINS


def _continued_state(graph: Graph) -> set[Node]:
    """The float state of recurrent layers, from the layer to where it is stored or returned."""
    states = set(filter(recurrent.is_continued_state, graph.nodes))
    results = graph.output_node().all_input_nodes
    stored = _closure(results, lambda node: node.all_input_nodes if _only_stores(node) else [])
    return _closure(states, lambda node: filter(_only_stores, node.users.keys() & stored))


def _read_unrounded_state(model: Functional, gru: Node, integer_io: bool) -> None:
    """Has state and float outputs read a GRU's unrounded state in place of its last output."""
    graph = gru.graph
    output = graph.output_node()
    values = list(output.args[0])
    count = len(model.written) if integer_io else len(values)
    readers = _closure(filter(is_float, values[:count]), _operands)
    replaced = dict.fromkeys(recurrent.last_outputs(gru), recurrent.last_state(gru))
    # The nodes in between are copied, since layers in integers may read them too.
    for node in list(graph.nodes):
        is_between = node in readers and not _has_weights(node)
        if is_between and replaced.keys() & node.all_input_nodes:
            with graph.inserting_after(node):
                replaced[node] = graph.node_copy(node, lambda it: replaced.get(it, it))
    output.args = ((*(replaced.get(it, it) for it in values[:count]), *values[count:]),)
    graph.eliminate_dead_code()


def _accumulating(state: Node, next_state: Node) -> set[Node]:
    """The nodes from a state to its next value, if arithmetic without weights is among them."""
    loop = _following(state.graph, [state]) & _closure([next_state], _operands)
    computing = (it for it in loop if it is not state and not _only_stores(it))
    # A delay line only moves its elements, so it rounds each of them once.
    return set() if all(map(recurrent.is_continued_state, computing)) else loop
