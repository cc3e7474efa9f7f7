"""Running the programs, and making small models for them."""

import json
import os
import pathlib
import re
import select
import shutil
import string
import subprocess
import threading

import numpy as np

FIXTURES = pathlib.Path(__file__).parent / "fixtures"
END_OF_TEXT = 999
CONTEXT = 256
TIMEOUT = 300


class Outcome:
    def __init__(self, process):
        self.status = process.returncode
        self.bytes = process.stdout
        self.errors = process.stderr.decode()

    @property
    def text(self):
        return self.bytes.decode()

    @property
    def records(self):
        return [json.loads(line, parse_constant=reject) for line in self.text.splitlines()]


def reject(constant):
    raise AssertionError(f"{constant} is not JSON")


class Program:
    """A program with a default model. A later --model overrides it."""

    def __init__(self, path, model):
        self.prefix = [path, "--model", model, "--threads", "1"]

    def command(self, *arguments):
        return [item if isinstance(item, bytes) else str(item) for item in [*self.prefix, *arguments]]

    def __call__(self, *arguments, stdin=b"", status=0, env=None, stdout=subprocess.PIPE, **options):
        outcome = Outcome(
            subprocess.run(
                self.command(*arguments),
                input=stdin.encode() if isinstance(stdin, str) else stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                env={**os.environ, "HF_HUB_OFFLINE": "1", **(env or {})},
                timeout=TIMEOUT,
                **options,
            )
        )
        assert status is None or outcome.status == status, outcome.errors
        return outcome

    def record(self, *arguments, **options):
        (record,) = self("--json", *arguments, **options).records
        return record

    def refuses(self, *arguments, saying, status=2, **options):
        outcome = self(*arguments, status=status, **options)
        for words in [saying] if isinstance(saying, str) else saying:
            assert words in outcome.errors
        return outcome

    def start(self, *arguments, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(self.command(*arguments), bufsize=0, **{**pipes, **options})


def ask(process, line):
    """Sends a line, and waits for the answer while the input stays open."""
    process.stdin.write(line.encode() + b"\n")
    assert select.select([process.stdout], [], [], TIMEOUT)[0]
    return process.stdout.readline().decode()


def peak_memory(process, text, lines):
    """In KiB, once the text has been sent and that many lines have come back."""
    writer = threading.Thread(target=process.stdin.write, args=[text.encode()])
    writer.start()
    while lines > 0:
        data = process.stdout.read(1 << 16)
        assert data
        lines -= data.count(b"\n")
    writer.join()
    with open(f"/proc/{process.pid}/status") as status:
        return int(re.search(r"Vm(?:HWM|RSS):\s*(\d+)", status.read())[1])


def warnings_in(errors):
    """The lines of standard error that report no result and no speed."""
    usual = re.compile(r"perplexity \d|tokens/s|digest [0-9a-f]{16}|-token prompt (and beam search )?in")
    return [line for line in errors.splitlines() if not usual.search(line)]


def ids(tokens):
    return ",".join(map(str, tokens))


def long_prompt(count):
    return [(37 * i + 11) % 1000 for i in range(count)]


def batch_line(fields):
    """Python's keywords as a line for mesh-gen, which has those of steering in an object of their own."""
    outer = {"prompt", "ids", "steps", "ignore_eos", "temperature", "seed"}
    steering = {name: value for name, value in fields.items() if name not in outer}
    return {**{name: fields[name] for name in fields.keys() & outer}, "steering": steering}


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def events(outcome):
    """mesh-diff's JSON lines, by kind."""
    found = {}
    for record in outcome.records:
        found.setdefault(record["kind"], []).append(record)
    return found


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


LETTERS = string.ascii_lowercase
MERGES = [(" ", a) for a in LETTERS] + [(a, b) for a in LETTERS for b in LETTERS]
MERGES += [(" " + a, b) for a in "ta" for b in LETTERS][: END_OF_TEXT - 256 - len(MERGES)]
PIECES = [bytes([byte]) for byte in range(256)] + [(a + b).encode() for a, b in MERGES] + [b"<|endoftext|>"]


def spell(tokens):
    return b"".join(PIECES[token] for token in tokens)


def write_tokenizer(folder):
    """One whose ids are the indices of PIECES."""
    hidden = [byte for byte in range(256) if not chr(byte).isprintable() or byte == ord(" ")]

    def shown(piece):
        return "".join(chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in piece)

    (folder / "vocab.json").write_text(json.dumps({shown(piece): i for i, piece in enumerate(PIECES)}))
    merges = "".join(f"{shown(a.encode())} {shown(b.encode())}\n" for a, b in MERGES)
    (folder / "merges.txt").write_text("#version: 0.2\n" + merges, encoding="utf-8")


def copy_model(source, folder, **settings):
    shutil.copytree(source, folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, **settings}))
    return folder


def weights(folder, name, mode="r"):
    path = folder / "model.safetensors"
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(length))[name]
    return np.memmap(path, "<f4", mode, 8 + length + entry["data_offsets"][0], tuple(entry["shape"]))


def add_to_weight(folder, name, index, amount):
    tensor = weights(folder, name, "r+")
    tensor.flat[index] += amount
    tensor.flush()


def add_tensor(folder, name, values):
    data, added = (folder / "model.safetensors").read_bytes(), values.astype("<f4").tobytes()
    start = 8 + int.from_bytes(data[:8], "little")
    size = len(data) - start
    entry = {"dtype": "F32", "shape": values.shape, "data_offsets": [size, size + len(added)]}
    header = json.dumps({**json.loads(data[8:start]), name: entry}).encode()
    (folder / "model.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header + data[start:] + added
    )


def add_head(tiny, folder, labels):
    """A copy of the model as a classifier."""
    copy_model(
        tiny, folder, architectures=["GPT2ForSequenceClassification"], id2label=dict(enumerate(labels))
    )
    add_tensor(folder, "score.weight", np.random.default_rng(1).normal(size=(len(labels), 128)))
    return folder
