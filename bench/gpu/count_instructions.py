"""count_instructions.py LIBRARY: counts the instructions of the product's hot parts, in the machine code for sm_90.

It needs no GPU, only `cuobjdump`. It fails if a count is above its limit, or if any kernel uses local memory, as one
that spills does. The counts are for uint8 and the 128 x 128 tile.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

KERNEL = re.compile(r"layer_kernelIL10exint_type2E\w*tileILi2E")  # layer_kernel<EXINT_UINT8, tile<2>>
SUMS_A_THREAD = 128
INSTRUCTION = re.compile(r"^\s*/\*([0-9a-f]{4,})\*/\s+(@!?\w+\s+)?([\w.]+)([^;]*);", re.MULTILINE)


@dataclass(frozen=True)
class Instruction:
    address: int
    opcode: str
    target: int | None  # of a branch
    always_jumps: bool


Code = list[Instruction]


def cuobjdump(*arguments: str) -> str:
    result = subprocess.run(["cuobjdump", *arguments], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr)
    return result.stdout


def kernels(library: str) -> dict[str, int]:
    """The most bytes of local memory that each has, on any architecture."""
    found: dict[str, int] = {}
    for name, stack, local in re.findall(
        r"Function (\w+):\s.*STACK:(\d+).*LOCAL:(\d+)", cuobjdump("-res-usage", library)
    ):
        found[name] = max(found.get(name, 0), int(stack) + int(local))
    return found


def disassemble(library: str, name: str) -> Code:
    listing = cuobjdump("-sass", "-arch", "sm_90", "-fun", name, library)
    return [
        Instruction(
            int(address, 16),
            opcode,
            target=int(operands.split()[-1], 16) if opcode.startswith("BRA") else None,
            always_jumps=opcode in ("BRA", "EXIT") and not predicate and "," not in operands,
        )
        for address, predicate, opcode, operands in INSTRUCTION.findall(listing)
    ]


def count(code: Code, prefix: str) -> int:
    return sum(instruction.opcode.startswith(prefix) for instruction in code)


def loops(code: Code) -> Iterator[Code]:
    """Each runs from the target of a backward branch to that branch. All of it counts, whether or not it is skipped."""
    for end in code:
        if end.target is not None and end.target < end.address:
            yield [instruction for instruction in code if end.target <= instruction.address <= end.address]


def stretches(code: Code) -> Iterator[Code]:
    """The code, cut after each jump that is always taken. Each epilogue ends in one, and has none inside."""
    ends = [i + 1 for i, instruction in enumerate(code) if instruction.always_jumps]
    return (code[start:end] for start, end in pairwise([0, *ends]))


def two(parts: list[Code], what: str) -> list[Code]:
    """The shorter first."""
    if len(parts) != 2:
        sys.exit(f"expected two {what}, and found {len(parts)}")
    return sorted(parts, key=len)


def measure(code: Code) -> Iterator[tuple[str, float, float | None]]:
    """What is counted, its count, and its limit."""
    matrix, windows = two([loop for loop in loops(code) if count(loop, "IMMA.16832.U8")], "main loops")
    yield "GEMM's main loop, for each IMMA", len(matrix) / count(matrix, "IMMA"), 2.2
    yield "convolution's main loop, for each IMMA", len(windows) / count(windows, "IMMA"), 3.0
    epilogues = [part for part in stretches(code) if 8 * count(part, "STG.E.64") == SUMS_A_THREAD]
    alone, with_residual = two(epilogues, "byte epilogues")
    yield "byte epilogue, for four outputs", 4 * len(alone) / SUMS_A_THREAD, 50
    yield "the same with a residual", 4 * len(with_residual) / SUMS_A_THREAD, None


def main(library: str) -> None:
    local_bytes = kernels(library)
    names = [name for name in local_bytes if KERNEL.search(name)]
    if len(names) != 1:
        sys.exit(f"{library} has {len(names)} kernels that match {KERNEL.pattern}")
    faults = [f"{name} has {size} bytes of local memory" for name, size in local_bytes.items() if size]
    print("| instructions of | count | limit |\n|---|--:|--:|")
    for what, number, limit in measure(disassemble(library, names[0])):
        print(f"| {what} | {number:.2f} | {limit or ''} |")
        if limit is not None and number > limit:
            faults.append(f"the {what} is above its limit")
    print(f"{sum(not size for size in local_bytes.values())} of {len(local_bytes)} kernels use no local memory")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
