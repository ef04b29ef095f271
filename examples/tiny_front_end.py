"""A frontend for a stack language, with vyre-spec alone. It prints the program as JSON.

`x` is the element, a number is itself, `dup` and `swap` move values, and any other word is an
operator of the IR. Try `python tiny_front_end.py "x dup mul 7 add popcount" > program.json`.
"""

import sys

from vyre_spec import OPERATORS, U32, Builder, Program, Value, VyreError, dumps
from vyre_spec.statements import Location


def compile_words(source: str) -> Program:
    b = Builder("stack", workgroup_size=64)
    x = b.read_only("x", U32)
    out = b.read_write("out", U32)
    i = b.invocation_id()
    stack: list[Value] = []

    def pop_values(count: int) -> list[Value]:
        if len(stack) < count:
            raise VyreError(
                f"{b.at}: expected {count} values on the stack, found {len(stack)}",
                "push more values first",
            )
        return [stack.pop() for _ in range(count)][::-1]

    for position, word in enumerate(source.split(), 1):
        b.at = Location(file="words", line=position)
        if word == "x":
            stack.append(x[i])
        elif word.isdecimal():
            stack.append(b.lit(int(word), U32))
        elif word == "dup":
            stack += pop_values(1) * 2
        elif word == "swap":
            stack += pop_values(2)[::-1]
        else:
            arity = OPERATORS[word].arity if word in OPERATORS else 0
            stack.append(b.apply(word, *pop_values(arity)))
    out[i] = pop_values(1)[0]
    return b.build()


if __name__ == "__main__":
    try:
        print(dumps(compile_words(sys.argv[1] if len(sys.argv) > 1 else "x dup mul 7 add")))
    except VyreError as error:
        sys.exit(str(error))
