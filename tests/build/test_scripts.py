"""tools/run, tools/test and .ci/run, on a stand-in project that builds at once, and their parts."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys

import pytest

OPTIONS = """
option('gpu_architectures', type: 'array')
option('cuda', type: 'feature')
option('tests', type: 'feature')
option('test_python', type: 'string')
"""
PROGRAMS = ("mesh-gen", "mesh-diff", "mesh-score", "mesh-model", "mesh-bench", "mesh-zip")
PROJECT = "project('stand-in', 'c')\ntest('passes', find_program('true'))\n" + "".join(
    f"custom_target(input: 'program', output: '{name}', command: ['cp', '@INPUT@', '@OUTPUT@'],\n"
    "  build_by_default: true)\n"
    for name in (*PROGRAMS, "example-generate")
)


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@pytest.fixture
def checkout(source, tmp_path):
    if not shutil.which("meson"):
        pytest.skip("meson is not on PATH")
    folder = tmp_path / "a checkout"
    shutil.copytree(source / "tools/lib", folder / "tools/lib")
    shutil.copytree(source / ".ci", folder / ".ci")
    for script in ("run", "test", "check-builds"):
        shutil.copy(source / "tools" / script, folder / "tools")
    # Nothing is ever installed from here.
    with (folder / "tools/lib/packages.sh").open("a") as script:
        script.write("need_build_tools() { :; }\n")
    (folder / "meson.build").write_text(PROJECT)
    (folder / "meson_options.txt").write_text(OPTIONS)
    write_script(folder / "program", 'printf "%s\\n" "$PWD" "$@"; cat; exit 3')
    (folder / "bin").mkdir()
    write_script(folder / "bin/nvcc", "echo compute_80")
    write_script(folder / "bin/nvidia-smi", "echo GPU 0")
    return folder


def run_script(checkout, script, *arguments, **options):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MESH_")}
    environment |= {"PATH": f"{checkout}/bin:{os.environ['PATH']}"} | options.pop("env", {})
    command = f"a checkout/{script}"
    return run(command, *arguments, cwd=checkout.parent, env=environment, **{"input": "", **options})


def tools_run(checkout, *arguments, **options):
    return run_script(checkout, "tools/run", *arguments, **options)


def test_mesh_gen_gets_the_folder_the_arguments_and_the_streams(checkout):
    for building in (True, False):
        process = tools_run(checkout, "--prompt", "two words", "", input="text")
        assert process.stdout == f"{checkout.parent}\n--prompt\ntwo words\n\ntext"
        assert process.stderr == "mesh: building in build/\n" * building
        assert process.returncode == 3


def test_a_change_is_built_and_a_broken_build_runs_nothing(checkout):
    tools_run(checkout)
    write_script(checkout / "program", "echo changed")
    assert tools_run(checkout).stdout == "changed\n"
    (checkout / "meson.build").write_text(PROJECT + "error('the cause')\n")
    process = tools_run(checkout)
    assert (process.returncode, process.stdout) == (1, "")
    assert "the cause" in process.stderr


@pytest.fixture
def cuda_option(checkout):
    """Puts in a Meson that only notes its arguments. Returns a function that gives the latest -Dcuda."""
    write_script(checkout / "bin/ninja", "")
    write_script(
        checkout / "bin/meson",
        'mkdir -p build; touch build/build.ninja; cp program build/mesh-gen; echo "$@" >>arguments',
    )
    return lambda: re.findall(r"-Dcuda=(\w+)", (checkout / "arguments").read_text())[-1]


@pytest.mark.parametrize("change", ["a GPU", "a request", "tools/test"])
def test_cuda_is_left_out_until_it_is_of_use(checkout, cuda_option, change):
    write_script(checkout / "bin/nvidia-smi", "echo No devices were found; exit 6")
    assert "MESH_SETUP=-Dcuda=enabled builds it" in tools_run(checkout).stderr
    assert "CUDA" not in tools_run(checkout).stderr
    assert cuda_option() == "disabled"
    if change == "a GPU":
        write_script(checkout / "bin/nvidia-smi", "echo GPU 0")
    environment = {"MESH_SETUP": "-Dcuda=enabled"} if change == "a request" else {}
    run_script(checkout, "tools/test" if change == "tools/test" else "tools/run", env=environment)
    assert cuda_option() == ("enabled" if environment else "auto")


def test_cuda_stays_off_for_a_user_who_turned_it_off(checkout, cuda_option):
    tools_run(checkout, env={"MESH_SETUP": "-Dcuda=disabled"})
    run_script(checkout, "tools/test")
    assert cuda_option() == "disabled"


@pytest.mark.parametrize("status", [0, 1])
def test_a_long_build_shows_progress_in_a_pipe(source, tmp_path, status):
    write_script(tmp_path / "ninja", f"seq -f '[%g/50] Compiling' 50; echo the cause; exit {status}")
    process = shell(source, "compile build", f"{tmp_path}:{os.defpath}")
    assert (process.returncode, process.stdout) == (status, "")
    assert process.stderr.splitlines()[1:10] == [f"mesh: built {count} of 50" for count in range(5, 50, 5)]
    assert ("the cause" in process.stderr) == (status == 1)


def test_a_failed_download_is_a_visible_skip_in_tools_test(checkout):
    write_script(checkout / "program", 'test "$2" = distilgpt2')
    process = run_script(checkout, "tools/test")
    assert (process.returncode, process.stdout.splitlines()[-1]) == (0, "1 passed, 0 failed, 0 skipped")
    assert "going on without gpt2" in process.stderr and "without distilgpt2" not in process.stderr


@pytest.mark.parametrize("check", ["tests", "sanitizers"])
def test_a_failed_download_fails_ci(checkout, check):
    write_script(checkout / "program", 'test "$2" = gpt2')
    process = run_script(checkout, ".ci/run", check)
    assert process.returncode == 1 and f"ci {check}: FAILED" in process.stdout
    assert "cannot download distilgpt2" in process.stderr
    write_script(checkout / "program", "exit 0")
    assert run_script(checkout, ".ci/run", check).returncode == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="tools/check-builds needs x86-64")
def test_the_slow_builds_run_only_on_request(checkout):
    with (checkout / "tools/lib/checks.sh").open("a") as script:
        script.write('run_checks() { echo "${chosen_checks[@]}"; }\n')

    def chosen(*arguments):
        return set(run_script(checkout, "tools/check-builds", *arguments).stdout.split())

    usual, slow = chosen(), {"gcc-O0", "gcc-native", "clang-O0", "clang-native"}
    slow |= {"cuda-12.1", "cuda-12.4", "cuda-12.8", "cuda-13.0"}
    assert "gcc" in usual and not usual & slow
    assert chosen("--slow") == usual | slow
    assert chosen("gcc-O0") == {"gcc-O0"}


def shell(source, code, path):
    return run(
        shutil.which("bash"), "-c", f"source tools/lib/build.sh; {code}", cwd=source, env={"PATH": path}
    )


def test_missing_packages_are_named_where_there_is_no_apt(source, tmp_path):
    write_script(tmp_path / "ninja", "")
    process = shell(source, "need_packages meson ninja-build libssl-dev", tmp_path)
    assert process.returncode == 1
    assert process.stderr.endswith("try again: meson libssl-dev\n")


@pytest.mark.parametrize(
    ("gpus", "expected"), [("9.0 8.6 8.9", "80,90"), ("7.5", "90"), ("12.0 8.0", "80"), ("failed", "90")]
)
def test_only_the_gpus_present_are_compiled_for(source, tmp_path, gpus, expected):
    write_script(tmp_path / "nvcc", "printf 'compute_%s\\n' 75 80 86 89 90")
    write_script(tmp_path / "nvidia-smi", f"printf '%s\\n' {gpus}")
    assert shell(source, "gpu_architectures", f"{tmp_path}:{os.defpath}").stdout == f"{expected}\n"


@pytest.mark.parametrize(
    ("name", "architecture", "usage", "fault"),
    [
        ("multiply_thin", "120", "REG:128 STACK:8 SHARED:1280", ""),
        ("multiply_thin", "120", "REG:144 STACK:0 SHARED:1056", "144 registers"),
        ("multiply_thin", "120", "REG:128 STACK:0 SHARED:1284", "260 bytes"),
        ("multiply_thin", "80", "REG:128 STACK:0 SHARED:1056", "1056 bytes"),
        ("multiply_by_warpgroupsILi2E", "90a", "REG:128 STACK:0 SHARED:0", "assumes 168"),
        ("another", "80", "REG:32 STACK:0 SHARED:0", "does not list"),
    ],
)
def test_a_kernel_past_its_resources_is_named(source, tmp_path, name, architecture, usage, fault):
    (tmp_path / "tests/engine").mkdir(parents=True)
    (tmp_path / "src/cuda").mkdir(parents=True)
    for kernel_set in ("native", "portable"):
        (tmp_path / f"src/cuda/thin_{kernel_set}.o").touch()
    write_script(tmp_path / "tests/engine/shared-allowances", "echo multiply_thin $(($2 - 256))")
    write_script(
        tmp_path / "cuobjdump", f"printf 'arch = sm_{architecture}\\n Function {name}:\\n  {usage}\\n'"
    )
    process = run(
        sys.executable, source / "tools/lib/kernel_resources.py", tmp_path, env={"PATH": str(tmp_path)}
    )
    assert process.returncode == bool(fault) and fault in process.stderr


@pytest.mark.parametrize(
    ("results", "line", "status"),
    [
        (["OK", "SKIP", "OK"], "2 passed, 0 failed, 1 skipped", 0),
        (["OK", "FAIL", "TIMEOUT", "ERROR"], "1 passed, 3 failed, 0 skipped", 1),
        (["SKIP"], "0 passed, 0 failed, 1 skipped", 1),
    ],
)
def test_the_tally(source, tmp_path, results, line, status):
    tests = [{"name": "a test", "result": result, "stdout": "..s\nSKIPPED [1] why\n"} for result in results]
    (tmp_path / "log.json").write_text("".join(json.dumps(test) + "\n" for test in tests))
    process = run(sys.executable, source / "tools/lib/tally.py", tmp_path / "log.json")
    assert (process.returncode, process.stdout.splitlines()[-1]) == (status, line)
    assert "    SKIPPED [1] why\n" in process.stdout
