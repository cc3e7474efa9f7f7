"""What `meson install` gives, used from outside the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def run(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def needed(path):
    return re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", path))


def symbols(path, *flags):
    listing = run("nm", "--defined-only", "--extern-only", "--demangle", *flags, path)
    return set(re.findall(r"^[0-9a-f]+ \w (.*)$", listing, re.MULTILINE))


class Installation:
    def __init__(self, build, root):
        def introspect(topic):
            return json.loads((build / f"meson-info/intro-{topic}.json").read_text())

        # As a package is staged. The copy of Meson that configured the build must install it.
        meson = re.search(r"command = (.*) --internal regenerate", (build / "build.ninja").read_text())[1]
        self.meson = shlex.split(meson)
        run(*self.meson, "install", "-C", build, "--no-rebuild", "--destdir", root)

        options = {option["name"]: option["value"] for option in introspect("buildoptions")}
        self.version = introspect("projectinfo")["version"]
        self.prefix = root / options["prefix"].lstrip("/")
        self.bin, self.lib, self.include, self.man = (
            self.prefix / options[name] for name in ("bindir", "libdir", "includedir", "mandir")
        )
        self.library = self.lib / "libmesh.so"
        self.headers = sorted(self.include.glob("mesh/*"))

        sanitizers = options["b_sanitize"]
        sanitizers = sanitizers if isinstance(sanitizers, str) else ",".join(sanitizers)
        self.sanitized = sanitizers not in ("", "none")
        example = next(target for target in introspect("targets") if target["name"] == "example-generate")
        self.cc = example["target_sources"][0]["compiler"] + options["c_link_args"]
        self.cc += [f"-fsanitize={sanitizers}"] * self.sanitized + ["--coverage"] * options["b_coverage"]

        description = self.lib / "pkgconfig/mesh.pc"
        first, rest = description.read_text().split("\n", 1)
        assert first == f"prefix={options['prefix']}"
        description.write_text(f"prefix={self.prefix}\n{rest}")

    def pkg_config(self, *flags):
        path = f"{self.lib}/pkgconfig:{os.environ.get('PKG_CONFIG_PATH', '')}"
        return shlex.split(run("pkg-config", *flags, "mesh", env={**os.environ, "PKG_CONFIG_PATH": path}))


@pytest.fixture(scope="module")
def installed(build, tmp_path_factory):
    return Installation(build, tmp_path_factory.mktemp("root"))


@pytest.fixture(scope="module")
def model(build, source, tmp_path_factory):
    sys.path.append(str(source / "tests/cli"))
    from programs import write_tokenizer

    folder = tmp_path_factory.mktemp("tiny")
    run(build / "tests/model/make-model", folder, "tiny")
    write_tokenizer(folder)
    return folder


def test_the_library_has_a_soname(installed):
    assert "soname: [libmesh.so.0]" in run("readelf", "--dynamic", installed.library)
    for link in (installed.library, installed.lib / "libmesh.so.0"):
        assert link.resolve().name == f"libmesh.so.{installed.version}"


def test_pkg_config_names_only_mesh(installed):
    assert installed.pkg_config("--modversion") == [installed.version]
    assert installed.pkg_config("--libs") == [f"-L{installed.lib}", "-lmesh"]


def test_every_public_header_is_installed(installed, source):
    assert [path.name for path in installed.headers] == sorted(os.listdir(source / "include/mesh"))


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++11")])
def test_each_header_compiles_alone(installed, language, standard):
    if language == "c++" and not shutil.which("c++"):
        pytest.skip("no C++ compiler is installed")
    command = installed.cc if language == "c" else ["c++"]
    flags = [*STRICT, f"-std={standard}", "-fsyntax-only", *installed.pkg_config("--cflags")]
    for header in installed.headers:
        run(*command, *flags, "-x", language, "-", input=f"#include <mesh/{header.name}>\n" * 2)


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_the_example_agrees_with_mesh_gen(installed, source, model, tmp_path, linking):
    shutil.copy(source / "examples/generate.c", tmp_path)
    environment = dict(os.environ)
    if linking == "shared":
        flags = installed.pkg_config("--cflags", "--libs")
        environment["LD_LIBRARY_PATH"] = str(installed.lib)
    else:
        flags = installed.pkg_config("--cflags", "--libs", "--static")
        flags[flags.index("-lmesh")] = "-l:libmesh.a"
    run(*installed.cc, *STRICT, "generate.c", *flags, "-o", "generate", cwd=tmp_path)
    assert ("libmesh.so.0" in needed(tmp_path / "generate")) == (linking == "shared")

    arguments = ["--model", model, "--prompt", "the dog", "--steps", "18", "--json"]
    record = json.loads(run(installed.bin / "mesh-gen", *arguments, cwd=tmp_path))
    output = run("./generate", model, "the dog", cwd=tmp_path, env=environment)
    assert output.startswith("the dog")
    assert output.endswith(f"\ndigest {record['digest']}\n")


def test_a_program_runs_tasks_on_the_installed_library(installed, source, model, tmp_path):
    flags = installed.pkg_config("--cflags", "--libs")
    run(*installed.cc, *STRICT, source / "tests/tasks/run_task.c", *flags, "-o", tmp_path / "run-task")
    environment = {**os.environ, "LD_LIBRARY_PATH": str(installed.lib)}
    line = run(
        tmp_path / "run-task", model, "generate", "text=the dog", "steps=5", "samples=1", env=environment
    )
    arguments = ["--model", model, "--prompt", "the dog", "--steps", "5", "--json", "--logprobs"]
    assert line == run(installed.bin / "mesh-gen", *arguments)


@pytest.fixture
def consumer(installed, source, tmp_path):
    if installed.sanitized or not shutil.which("c++"):
        pytest.skip("it needs a C++ compiler, and a build without sanitizers")
    return shutil.copytree(source / "tests/build/consumer", tmp_path / "consumer")


def test_a_cpp_program_uses_the_installed_library(installed, consumer, model):
    run(
        "c++",
        *STRICT,
        "consumer.cpp",
        *installed.pkg_config("--cflags", "--libs"),
        "-o",
        "user",
        cwd=consumer,
    )
    environment = {**os.environ, "LD_LIBRARY_PATH": str(installed.lib)}
    assert run(consumer / "user", model, env=environment) == "dbc7c3f7a7d3f596\n"


@pytest.mark.skipif("MESH_TEST_SLOW" not in os.environ, reason="builds libmesh again: `.ci/run longer`")
def test_a_meson_project_uses_mesh_as_a_subproject(installed, consumer, source, model):
    (consumer / "subprojects").mkdir()
    (consumer / "subprojects/mesh").symlink_to(source)
    environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    run(*installed.meson, "setup", "build", cwd=consumer)
    run(*installed.meson, "compile", "-C", "build", cwd=consumer)
    assert run(consumer / "build/consumer", model, env=environment) == "dbc7c3f7a7d3f596\n"
    commands = json.loads((consumer / "build/compile_commands.json").read_text())
    assert all("-O3" in entry["command"].split() for entry in commands if "/src/" in entry["file"])
    assert not any("/src/cli/" in entry["file"] for entry in commands)


def test_each_program_has_a_current_man_page(installed):
    """tools/make-man-pages rewrites them."""

    def words(text):
        return set(
            re.findall(r"--[\w-]+|[a-z]{3,}", re.sub(r"\\f[A-Z]|\\[,/&]", "", text).replace("\\-", "-"))
        )

    programs = sorted(installed.bin.iterdir())
    assert len(programs) >= 5
    for program in programs:
        page = (installed.man / f"man1/{program.name}.1").read_text()
        flags_help = "".join(re.findall(r"(?m)^  .*\n", run(program, "--help")))
        assert words(flags_help) - words(page) == set()


def test_the_released_interface_is_intact(installed, source, tmp_path):
    """A program that was built against any release must link and run with this one."""
    frozen = source / "tests/build/released_interface.c"
    flags = installed.pkg_config("--cflags", "--libs")
    run(*installed.cc, "-Werror", frozen, *flags, "-o", tmp_path / "program")
    assert set(re.findall(r"(?m)^FUNCTION\(\s*(\w+)", frozen.read_text())) == symbols(
        installed.library, "--dynamic"
    )


def test_the_exports_are_what_the_headers_declare(installed):
    includes = "".join(f"#include <mesh/{header.name}>\n" for header in installed.headers)
    code = run(*installed.cc, "-E", "-P", *installed.pkg_config("--cflags"), "-x", "c", "-", input=includes)
    declared = set(re.findall(r"\b(mesh_\w+)\s*\((?!\s*\*)", code))
    assert "mesh_generate" in declared
    assert symbols(installed.library, "--dynamic") == declared


def test_every_global_has_the_prefix(installed):
    names = symbols(installed.lib / "libmesh.a")
    assert "mesh_generate" in names
    # A C++ template's name follows its return type. ASan adds a marker for each variable.
    assert [name for name in sorted(names) if not re.match(r"(void |__odr_asan\w*\.?)?mesh_", name)] == []


def test_the_library_needs_few_others(installed):
    allowed = r"ld-linux|linux-vdso|lib(c|m|dl|rt|pthread|jansson|xxhash)\.so"
    if installed.sanitized:
        # Their runtimes bring libstdc++, so look no further than the direct dependencies.
        allowed += r"|lib(asan|ubsan|tsan|gcc_s)\.so"
        names = needed(installed.library)
    else:
        names = [os.path.basename(line.split()[0]) for line in run("ldd", installed.library).splitlines()]
    assert "libc.so.6" in names
    assert [name for name in names if not re.match(allowed, name)] == []


def test_loading_the_library_leaves_the_process_alone(installed, build):
    assert run(build / "tests/build/load-library", installed.library) == "0 new threads, denormals kept\n"


def test_a_wheel_has_a_place_for_all_that_pip_installs(installed, source, tmp_path):
    """Building the wheel takes minutes, so this reads Meson's plan for it."""
    settings = pytest.importorskip("tomllib").loads((source / "pyproject.toml").read_text())
    arguments = settings["tool"]["meson-python"]["args"]
    (tags,) = (flag.removeprefix("--tags=").split(",") for flag in arguments["install"])
    run(*installed.meson, "setup", tmp_path, source, "-Dcuda=disabled", *arguments["setup"])
    plan = json.loads((tmp_path / "meson-info/intro-install_plan.json").read_text())
    packed = {
        entry["destination"] for kind in plan.values() for entry in kind.values() if entry["tag"] in tags
    }
    assert "{bindir}/mesh-gen" in packed
    assert [path for path in packed if not path.startswith("{bindir}/") and "/meshlm/" not in path] == []
