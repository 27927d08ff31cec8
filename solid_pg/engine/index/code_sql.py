"""A sketch's code and probe in SQL, laid out as `methods.index.code` describes."""

from solid_pg.engine.db.quoting import array
from solid_pg.engine.index.design import Design, Graph
from solid_pg.engine.index.vectors import Vectors
from solid_pg.methods.index.code import LARGEST_STRETCH, probe_signs
from solid_pg.methods.index.sketch import learnt

# pgvector merges only 10 equal codes into a node, and more split the graph into islands. So a code's last coordinate
# is one of these steps, chosen by the row's key. A step must not be lost in the type's precision.
_STEPS = 65_536
_JITTER = {"vector": "1e-10", "halfvec": "4e-9"}
_OPERATORS = {"l1": "<+>", "l2": "<->"}


def code(design: Design, graph: Graph, row: str) -> str:
    """Of a `row` of the side table."""
    v = Vectors(design.pgvector)
    step = f"(hashtext(concat({design.key_list(row)})) & {_STEPS - 1}) * {_JITTER[graph.type]}::double precision"
    if graph.alone:
        return _stretched(design, graph, [f"{row}.{graph.alone.column}"], v.of(f"ARRAY[{step}]"))
    copies = 2 if graph.metric == "l1" else 1
    parts = [f"{row}.numbers"] * copies * bool(design.numbers) + [f"{row}.{part.column}" for part in design.vectors]
    if design.labels:
        impurities = _impurities(design, f"{row}.labels")
        doubts = v.of(array(impurities if graph.metric == "l1" else (f"sqrt({g})" for g in impurities)))
        parts += [f"{row}.labels", *[doubts] * copies]
    return _stretched(design, graph, parts, v.of(f"ARRAY[{step}]"))


def probe(design: Design, graph: Graph, sketch: str, swapped: str) -> str:
    """Of the query whose sketch is in the variables that start with `sketch`. `swapped` is its hi, then its lo."""
    v, l1, parts = Vectors(design.pgvector), graph.metric == "l1", []
    if design.numbers and not graph.alone:
        numbers = f"{sketch}numbers"
        middle = v.apply("*", v.apply("+", numbers, swapped), v.constant([0.5] * design.parts["numbers"]))
        parts += [numbers, swapped] if l1 else [middle]
    # Alone, a vector is sought by its lower bound, under which an equal one comes first whatever the axes omit of it.
    for part in [graph.alone] if graph.alone else design.vectors:
        parts.append(v.apply("*", sketch + part.column, v.constant(probe_signs(part.width, bound=bool(graph.alone)))))
    if design.labels and not graph.alone:
        labels = f"{sketch}labels"
        parts += [
            v.apply("*", labels, v.constant(learnt(design.coder.encoder.basis))),
            v.constant([0] * len(design.labels)),
        ]
        if l1:
            parts.append(v.of(array(f"1 - 4 * {g}" for g in _impurities(design, labels))))
    return _stretched(design, graph, parts, v.constant([0]))


def nearness(design: Design, graph: Graph, code: str, probe: str) -> str:
    """What the graph orders its codes by."""
    return Vectors(design.pgvector).apply(_OPERATORS[graph.metric], code, probe)


def jitter(graph: Graph) -> float:
    """The most that the codes of identical rows differ by."""
    return _STEPS * float(_JITTER[graph.type])


def _impurities(design: Design, labels: str) -> list[str]:
    v, basis = Vectors(design.pgvector), design.coder.encoder.basis
    norms = (
        v.call("vector_norm", v.slice(labels, *block)) for block in zip(basis.slot_starts, basis.slots, strict=True)
    )
    return [f"greatest(1 - {norm} ^ 2, 0)" for norm in norms]


def _stretched(design: Design, graph: Graph, parts: list[str], last: str) -> str:
    v = Vectors(design.pgvector)
    stretch = [LARGEST_STRETCH] * graph.alone.width if graph.alone else design.coder.code.stretch
    stretched = v.apply("*", v.apply("||", *parts), v.constant(stretch))
    return f"{v.apply('||', stretched, last)}::{design.pgvector}.{graph.type}"
