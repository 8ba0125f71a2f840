import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
VERSION = re.search('EXINT_VERSION "(.+)"', (ROOT / "include/exint/status.h").read_text())[1]
MAJOR = VERSION.partition(".")[0]


@pytest.fixture(scope="module")
def prefix(run, cli_path, outside):
    """Installed in one place, and moved to another."""
    run("cmake", "--install", cli_path.parent, "--prefix", outside / "first")
    shutil.copy(ROOT / "examples/classify.c", outside)
    return (outside / "first").rename(outside / "moved here")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libexint.so")).parent


@pytest.fixture(scope="module")
def classes(scores):
    return "".join(f"class {row.argmax()}, score {row.max():.3f}\n" for row in scores)


def dynamic(run, path, tag):
    return re.findall(rf"^ +{tag} +(.+)", run("objdump", "-p", path), re.MULTILINE)


def test_the_command_reads_the_seven(run, prefix):
    assert "seven" in run(
        prefix / "bin/exint", "run", "model.onnx", "seven.pgm", "--top", "1", "--labels", "labels.txt"
    )


def test_the_shared_library_has_a_version_and_needs_only_the_c_library(run, libraries):
    assert (libraries / "libexint.so").resolve().name == f"libexint.so.{VERSION}"
    assert dynamic(run, libraries / "libexint.so", "SONAME") == [f"libexint.so.{MAJOR}"]
    needed = {re.match("lib[a-z]+|ld", name)[0] for name in dynamic(run, libraries / "libexint.so", "NEEDED")}
    assert {"libc"} <= needed <= {"libc", "libm", "libpthread", "libdl", "ld"}


def test_the_stripped_library_is_small(run, libraries, outside):
    run("strip", "-o", "stripped", libraries / "libexint.so")
    assert (outside / "stripped").stat().st_size < 3_000_000


@pytest.mark.parametrize(("name", "table"), [("libexint.so", "--dynamic"), ("libexint.a", "--extern-only")])
def test_every_symbol_has_the_prefix(run, libraries, name, table):
    symbols = re.findall(r"^\w+ \w (.+)", run("nm", table, "--defined-only", libraries / name), re.MULTILINE)
    assert "exint_session_run" in symbols
    assert [symbol for symbol in symbols if not symbol.startswith("exint_")] == []


def test_nothing_points_to_where_it_was_built_or_installed(prefix, outside):
    for path in prefix.rglob("*"):
        if path.is_file():
            assert bytes(ROOT) not in path.read_bytes() and bytes(outside) not in path.read_bytes(), path


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("standard", ["c99", "c11", "c++11", "c++20"])
def test_each_header_compiles_alone(run, prefix, outside, compiler, standard):
    names = sorted(path.name for path in (prefix / "include/exint").iterdir())
    assert names == sorted(path.name for path in (ROOT / "include/exint").iterdir())
    sources = [outside / f"{name}.{'cpp' if '+' in standard else 'c'}" for name in names]
    for name, source in zip(names, sources, strict=True):
        source.write_text(f"#include <exint/{name}>\n" * 2)
    warnings = "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wundef", "-Werror"
    run(compiler, f"-std={standard}", "-fsyntax-only", *warnings, f"-I{prefix}/include", *sources)


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_pkg_config(run, libraries, classes, static):
    def ask(*options):
        return shlex.split(run("pkg-config", *options, "exint", PKG_CONFIG_LIBDIR=libraries / "pkgconfig"))

    assert ask("--modversion") == [VERSION]
    flags = ["-static", *ask("--static", "--cflags", "--libs")] if static else ask("--cflags", "--libs")
    run("cc", "classify.c", *flags, "-o", "classify")
    assert run("./classify", "model.onnx", "x.npy", LD_LIBRARY_PATH="" if static else libraries) == classes


@pytest.mark.parametrize("target", ["exint::exint", "exint::exint_static"])
def test_the_manuals_cmake_project(run, prefix, outside, classes, tmp_path, target):
    (project,) = re.findall(r"^```cmake\n(.*?)^```", (ROOT / "docs/install.md").read_text(), re.DOTALL | re.MULTILINE)
    (tmp_path / "CMakeLists.txt").write_text(project.replace("PRIVATE exint::exint)", f"PRIVATE {target})"))
    shutil.copy(outside / "classify.c", tmp_path)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/classify", "model.onnx", "x.npy") == classes
    assert (f"libexint.so.{MAJOR}" in dynamic(run, tmp_path / "build/classify", "NEEDED")) == ("static" not in target)


def test_a_project_in_cxx_alone(run, prefix, tmp_path):
    (tmp_path / "main.cpp").write_text(
        "#include <exint/exint.h>\n#include <cstdio>\nint main() { puts(exint_version()); }"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(main CXX)\nfind_package(exint REQUIRED)\n"
        "add_executable(main main.cpp)\ntarget_link_libraries(main exint::exint_static)\n"
    )
    run("cmake", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "main") == f"{VERSION}\n"
