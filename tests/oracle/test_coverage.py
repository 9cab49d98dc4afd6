"""The table of operators, which is generated from the registry, against what LiteRT registers."""

import re

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from builder import Builder
from oracle import RESOLVERS, ROOT

ON_STRINGS = {"SKIP_GRAM"}


def registered(code, version):
    builder = Builder()
    builder.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), None, version, code))
    try:
        Interpreter(
            model_content=builder.build(), experimental_op_resolver_type=RESOLVERS["optimized"]
        )
    except (ValueError, RuntimeError):
        return False
    return True


def test_every_numeric_operator_of_the_runtime_has_a_kernel():
    ours = re.findall(r"^\| (\w+) \| float", (ROOT / "docs/operators.md").read_text(), re.MULTILINE)
    theirs = {
        name
        for name, code in vars(schema.BuiltinOperator).items()
        if name.isupper() and (registered(code, 1) or registered(code, 2))
    }
    assert theirs - set(ours) == ON_STRINGS
