"""Command lines: help, and errors that name the flag and the value."""

import re

import pytest

PROGRAMS = ["gen", "diff", "score"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_help_and_version(request, source, name):
    program = request.getfixturevalue(name)
    text = program("--help").text
    assert text.startswith(f"Usage: mesh-{name}") and max(map(len, text.splitlines())) <= 82
    assert re.fullmatch(rf"mesh-{name} \d+\.\d+\.\d+\n", program("--version").text)
    manual = "".join(
        (source / "docs/guides" / page).read_text()
        for page in ["generating.md", "steering.md", "scoring.md", "comparing.md"]
    )
    flags = re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE)
    assert len(flags) > 15 and [flag for flag in flags if f"`{flag}" not in manual] == []


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--steps", "-1"),
        ("--steps", "1e3"),
        ("--steps", ""),
        ("--steps", " 1"),
        ("--steps", "99999999999999999999"),
        ("--temperature", "0,8"),
        ("--temperature", "-1"),
        ("--temperature", "0x1p0"),
        ("--temperature", "1e999"),
        ("--top-p", "nan"),
        ("--top-p", "1.1"),
        ("--repeat-penalty", "0"),
        ("--seed", "-1"),
        ("--seed", "18446744073709551616"),
        ("--samples", "0"),
        ("--top-logprobs", "65"),
        ("--threads", "two"),
        ("--cache-mb", "0"),
        ("--ids", "1000"),
        ("--ids", "4294967297"),
        ("--ids", "-1"),
        ("--ids", "1.5"),
        ("--ids", "[1"),
    ],
)
def test_bad_values(gen, flag, value):
    assert gen.refuses("--ids", "1", flag, value, saying=[flag, value]).text == ""


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("gen", "", "give one of --prompt"),
        ("gen", "--prompt a --ids 1", "only one"),
        ("gen", "--prompt the dog", "unexpected argument 'dog'"),
        ("gen", "--prompt --json", "write --prompt=--json"),
        ("gen", "--ids 1 --steps", "--steps needs a value"),
        ("gen", "--ids 1,,2", "item 2"),
        ("gen", "--temprature 1", "did you mean --temperature?"),
        ("gen", "--temp=1", "did you mean --temperature?"),
        ("gen", "--top_k 1", "did you mean --top-k?"),
        ("gen", "-steps 1", "did you mean --steps?"),
        ("gen", "--max-tokens 1", "did you mean --steps?"),
        ("gen", "--max_new_tokens=1", "did you mean --steps?"),
        ("gen", "--repetition-penalty 1", "did you mean --repeat-penalty?"),
        ("gen", "dog", "a text goes after --prompt"),
        ("score", "--prompt a", "did you mean --text?"),
        ("score", "--max-tokens 1", "unknown flag --max-tokens; --help"),
        ("score", "--text a --skip 1", "--skip needs --lines or --jsonl"),
        ("score", "--text a --lf", "need a file"),
        ("score", "- --encoding=", "must not be empty"),
        ("score", "- --encoding klingon", "--encoding klingon is unknown"),
        ("gen", "--frobnicate", "unknown flag --frobnicate; --help"),
        ("gen", "--json=1", "true or false"),
        ("gen", "--ids 1 --stop=", "--stop must not be empty"),
        ("gen", "--ids 1" + " --stop a" * 65, "at most 64"),
        ("gen", "--ids 1 --logprobs", "need --json"),
        ("gen", "--ids 1 --samples 2 --logits a", "one run"),
        ("gen", "--ids 1 --hidden a --logits a", "both name a"),
        ("gen", "--ids 1 --logits no/such.npy", "no/such.npy"),
        ("gen", "--prompt-file missing.txt", "missing.txt: No such file"),
        ("gen", "--batch .", "Is a directory"),
        ("gen", "--ids 1 --model ./missing", "missing"),
        ("gen", "--ids 1 --backend tpu", "tpu"),
        ("gen", "--ids 1 --isa mmx", "mmx"),
        ("gen", "--ids 1 --precision f64", "f64"),
        ("gen", "--ids 1 --offload all-of-it", "all-of-it"),
        ("gen", "--ids 1 --threads 1000000", "1000000"),
        ("diff", "--ids 1 --backends cpu", "two or more"),
        ("diff", "--ids 1 --backends cpu,", "names no backend"),
        ("diff", "--ids 1 --backends cpu,tpu", "tpu"),
        ("diff", "--ids 1 --backends ref,cpu:mmx", "mmx"),
        ("diff", "--ids 1 --backends ref,ref --isa scalar", "apply to cpu"),
        ("diff", "--ids 1 --backends ref,cpu --backend cpu", "only one"),
        ("diff", "--ids 1 --backends cpu" + ",cpu" * 32, "at most 32"),
        ("diff", "--ids 1 --steps 0", "nothing to compare"),
        ("diff", "--ids 1 --score", "nothing to compare"),
        ("diff", "--ids 1 --stride 1", "need --score"),
        ("diff", "dog", "a text goes after --prompt"),
        ("diff", "--score a --prompt b", "only one"),
        ("diff", "--score - --lines", "no records"),
        ("diff", "--ids 1 --replay a", "give no prompt"),
        ("diff", "--replay missing.json", "missing.json"),
        ("score", "", "give one of FILE"),
        ("score", "a b", "unexpected argument 'b'"),
        ("score", "-- --json", "cannot read --json"),
        ("score", "--text a --per line", "token|word|text, not 'line'"),
        ("score", "--text a --lines", "need a FILE"),
        ("score", "- --lines --jsonl", "only one"),
        ("score", "- --field a", "need --jsonl"),
        ("score", "- --keep a", "need --jsonl"),
        ("score", "- --jsonl --csv", "--keep"),
        ("score", "- --csv", "needs --column"),
        ("score", "- --group a", "need --csv"),
        ("score", "- --csv --column a --per word", "neither --per"),
        ("score", "- --csv --column a --group b,", "empty name"),
        ("score", "- --top-logprobs 1", "needs --per token"),
        ("score", "- --color --json", "--color"),
        ("score", "- --window 257", "--window 257"),
        ("score", "- --stride 257", "--stride 257"),
        ("score", "- --stride 0", "--stride"),
    ],
)
def test_bad_usage(request, tmp_path, name, arguments, words):
    request.getfixturevalue(name).refuses(*arguments.split(), saying=words, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_values_may_look_like_flags(gen):
    assert gen("--prompt=--json=1", "--steps=0").text == "--json=1\n"
    assert gen("--prompt", "-a", "--steps", 0).text == "-a\n"


def test_errors_cannot_drive_the_terminal(gen):
    assert "\x1b" not in gen.refuses("--steps", "\x1b[2J", saying="\\x1b[2J").errors
