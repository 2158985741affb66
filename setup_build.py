"""Build csrc/ into one abi3 extension through cffi.

Every kernel is compiled once per instruction set, as ``<kernel>_<set>``; the choice among them is
made at load. ``python setup_build.py`` rebuilds the extension in place.

The extension is optional, so that fastcross installs without a compiler. Set
``FASTCROSS_REQUIRE_C=1`` to make a failed build an error. ``FASTCROSS_SANITIZE=1`` builds with
AddressSanitizer and UBSan; .ci/sanitize does that in a copy of the tree and runs the tests on it.
"""

import os
import re
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from cffi import FFI
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = sorted(str(path) for path in Path("csrc").glob("*.c") if path.name != "cpu.c")
HEADERS = sorted(str(path) for path in Path("csrc").glob("*.h"))
# These come last, and so undo any fast-math in CFLAGS or LDFLAGS. When compiling it would reorder
# sums and assume away NaN; when linking it would make the whole process flush subnormals to zero.
STRICT_MATH = ["-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations", "-fno-finite-math-only"]
# Kernels fuse multiply and add only where they say so, as their Numba twins do.
FLAGS = [*STRICT_MATH, "-g0", "-std=gnu11", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
X86_SETS = {
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"],
    "avx2": ["-mavx2", "-mfma"],
}
INSTRUCTION_SETS = dict(X86_SETS if "x86_64" in sysconfig.get_platform() else {}, baseline=[])
DEFINITION = re.compile(r"^KERNEL (\w+) (\w+)(\([^)]*\))", re.MULTILINE)


def kernel_definitions() -> list[tuple[str, str, str]]:
    """The result type, name and parameters of every function marked KERNEL."""
    return [found for path in SOURCES for found in DEFINITION.findall(Path(path).read_text("utf8"))]


def write_bindings(module: str, path: Path) -> None:
    declarations = "int has_avx512(void);\nint has_avx2(void);\n"
    for result, name, parameters in kernel_definitions():
        declarations += "".join(f"{result} {name}_{s}{parameters};\n" for s in INSTRUCTION_SETS)
    # The processor may have a set that is not built, as an Intel Mac does under a universal2 Python.
    unbuilt = "".join(f"#define has_{s}() 0\n" for s in X86_SETS if s not in INSTRUCTION_SETS)
    ffi = FFI()
    ffi.cdef(declarations)
    ffi.set_source(module, "#include <stdint.h>\n" + declarations + unbuilt)
    path.parent.mkdir(parents=True, exist_ok=True)
    ffi.emit_c_code(str(path))


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.force = True
        for extension in self.extensions:
            extension.optional = os.environ.get("FASTCROSS_REQUIRE_C") != "1"

    def get_source_files(self) -> list[str]:
        return [*super().get_source_files(), *SOURCES, *HEADERS, "setup_build.py"]

    def build_extension(self, extension: Extension) -> None:
        folder, flags = Path(self.build_temp), FLAGS
        extension.extra_link_args = STRICT_MATH
        if os.environ.get("FASTCROSS_SANITIZE") == "1":
            flags = [*FLAGS, *SANITIZERS, "-O1", "-g1", "-fno-omit-frame-pointer"]
            extension.extra_link_args = STRICT_MATH + SANITIZERS
        write_bindings(extension.name, folder / "bindings.c")
        objects = self.compiler.compile(
            [str(folder / "bindings.c")],
            output_dir=str(folder),
            extra_postargs=[*STRICT_MATH, "-O1", "-g0"],
        )

        def compile_for(suffix: str) -> list[str]:
            return self.compiler.compile(
                SOURCES,
                output_dir=str(folder / suffix),
                macros=[(name, f"{name}_{suffix}") for _, name, _ in kernel_definitions()],
                extra_postargs=flags + INSTRUCTION_SETS[suffix],
            )

        with ThreadPoolExecutor() as pool:
            objects += chain.from_iterable(pool.map(compile_for, INSTRUCTION_SETS))
        extension.extra_objects = objects
        super().build_extension(extension)


if __name__ == "__main__":
    os.environ["FASTCROSS_REQUIRE_C"] = "1"
    setup(script_args=["--quiet", "build_ext", "--inplace"])
