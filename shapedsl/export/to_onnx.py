"""An evaluator as an ONNX graph in doubles, with standard operators only."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from shapedsl.export.evaluator import Evaluator
from shapedsl.export.graph import Instruction, Routine, Series

_OPSET, _IR_VERSION = 17, 8
# A longer table is bisected, since comparing with all its entries holds them all for each row.
_MOST_COMPARED = 64
_SAME_NAME = (
    "neg exp log sqrt sin cos tanh abs sign add sub mul div pow min max equal and or not where"
)
_OPERATORS = {op: op.capitalize() for op in _SAME_NAME.split()} | {"at_most": "LessOrEqual"}


def onnx_file(evaluator: Evaluator) -> bytes:
    names, count = [given.name for given in evaluator.inputs], len(evaluator.outputs)
    graph = _OnnxGraph(names)
    values = graph.run(evaluator.routine, evaluator.routine.results[:count], {"input": names})
    values = [graph.add("Expand", value, graph.rows) for value in values]
    if count > 1:
        values = [graph.add("Concat", *map(graph.upright, values), axis=1)]
    output = next(name for k in itertools.count() if (name := "prediction" + "_" * k) not in names)
    graph.nodes.append(helper.make_node("Identity", values, [output]))
    shape: list[str | int] = ["rows" if names else 1, *[count] * (count > 1)]
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "fit",
            [helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows"]) for name in names],
            [helper.make_tensor_value_info(output, TensorProto.DOUBLE, shape)],
            graph.constants,
        ),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="shapedsl",
        doc_string="\n".join(evaluator.preface),
    )
    levels = {given.name: given.levels for given in evaluator.inputs if given.levels}
    notes = {"outputs": json.dumps(evaluator.outputs), "levels": json.dumps(levels)}
    helper.set_model_props(model, notes)
    return bytes(model.SerializeToString())


class _OnnxGraph:
    """ONNX nodes, each made once. Values are (rows,), or (rows, centres) within a series."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._inputs = inputs
        self._names = (name for k in itertools.count() if (name := f"v{k}") not in inputs)
        self._known: dict[object, str] = {}

    @property
    def rows(self) -> str:
        return self.add("Shape", self._inputs[0]) if self._inputs else self._constant([1])

    def add(self, operator: str, *operands: str, **attributes: Any) -> str:
        if (key := (operator, operands, *attributes.items())) not in self._known:
            name = self._known[key] = next(self._names)
            self.nodes.append(helper.make_node(operator, operands, [name], **attributes))
        return self._known[key]

    def upright(self, value: str) -> str:
        return self.add("Unsqueeze", value, self._constant([-1]))

    def run(
        self, routine: Routine, wanted: Sequence[int], leaves: Mapping[str, Sequence[str]]
    ) -> list[str]:
        """Steps are listed result by result, so those after the last one wanted are left out."""
        names: list[str] = []
        for step in routine.steps[: max(wanted) + 1]:
            if step.op in leaves:
                names.append(leaves[step.op][step.datum])
            elif step.op == "number":
                names.append(self._number(step.datum, "centre" in leaves))
            else:
                names.append(self._step(step, [names[place] for place in step.operands]))
        return [names[place] for place in wanted]

    def _step(self, step: Instruction, operands: list[str]) -> str:
        match step.op:
            case "finite":
                return self.add("Less", self.add("Abs", *operands), self._constant(np.inf))
            case "search" if len(step.datum) > _MOST_COMPARED:
                return self._bisection(step.datum, *operands)
            case "search":
                edges = self._constant((*step.datum[1:], np.nan))
                passed = self.add("LessOrEqual", edges, self.upright(*operands))
                return self._total(self.add("Cast", passed, to=TensorProto.DOUBLE))
            case "take":
                place = self.add("Cast", *operands, to=TensorProto.INT64)
                return self.add("Gather", self._constant(step.datum), place)
            case "series":
                value = self._series(step.datum, operands[1:])
                return self.add("Where", operands[0], value, self._constant(0.0))
        return self.add(_OPERATORS[step.op], *operands)

    def _bisection(self, table: Sequence[float], x: str) -> str:
        """Each step settles one bit of the place. The padding of NaN is below nothing."""
        bits = (len(table) - 1).bit_length()
        padded = self._constant([*table, *[np.nan] * (2**bits - len(table))])
        place = self._constant(0)
        for bit in reversed(range(bits)):
            further = self.add("Add", place, self._constant(2**bit))
            is_passed = self.add("LessOrEqual", self.add("Gather", padded, further), x)
            place = self.add("Where", is_passed, further, place)
        return self.add("Cast", place, to=TensorProto.DOUBLE)

    def _series(self, series: Series, point: Sequence[str]) -> str:
        leaves = {
            "input": [*map(self.upright, point)],
            "centre": [*map(self._table, series.centres)],
        }
        (sections,) = self.run(series.section, series.section.results, leaves)
        # Not MatMul, into which ONNX Runtime folds a neighbouring factor in single precision.
        return self._total(self.add("Mul", sections, self._table(series.weights)))

    def _total(self, terms: str) -> str:
        return self.add("ReduceSum", terms, self._constant([1]), keepdims=0)

    def _table(self, table: Sequence[float]) -> str:
        return self._number(table[0], True) if len(table) == 1 else self._constant([table])

    def _number(self, value: float, in_series: bool) -> str:
        """ONNX Runtime drops `+ c` and `* c` where c is 0 or 1 in single precision.

        It leaves them alone if c has a row for each input row.
        """
        name = self._constant([[value]] if in_series else value)
        if value in (0, 1) or not (abs(value) < 1e-37 or abs(value - 1) < 1e-6):
            return name
        spread = self.add("Expand", self._constant(value), self.rows)
        return self.upright(spread) if in_series else spread

    def _constant(self, value: object) -> str:
        array = np.array(value)
        if array.dtype.kind == "i":
            array = array.astype(np.int64)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._known:
            self._known[key] = next(self._names)
            self.constants.append(numpy_helper.from_array(array, self._known[key]))
        return self._known[key]
