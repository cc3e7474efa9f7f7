"""The package on a GPU: the CPU's bits, from many threads, and beside PyTorch."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from programs import add_head

SETTINGS = {"steps": 150, "ignore_eos": True, "temperature": 0.7, "top_k": 3, "seed": 5}
PROMPTS = ["the dog " * count for count in range(1, 13)]


@pytest.fixture(scope="module")
def gpu(meshlm, tiny):
    try:
        return meshlm.Model(tiny, backend="cuda")
    except (RuntimeError, ValueError) as error:
        if not any(cause in str(error) for cause in ("NVIDIA driver", "finds no GPU", "no cuda backend")):
            raise
        pytest.skip(str(error))


def digests(results):
    return [result.digest for result in results]


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(
    "options", [{}, {"precision": "q8"}, {"precision": "i8"}, {"sparse_pages": 0}, {"draft": "auto"}]
)
def test_results_are_those_of_the_cpu(meshlm, tiny, options):
    cpu, cuda = (meshlm.Model(tiny, backend=backend, **options) for backend in ("cpu", "cuda"))
    expected = digests(cpu.generate_batch(PROMPTS, **SETTINGS))
    assert digests(cuda.generate_batch(PROMPTS, **SETTINGS)) == expected
    assert digests(cuda.generate(prompt, **SETTINGS) for prompt in PROMPTS) == expected
    text = "".join(PROMPTS) * 4
    assert cuda.score(text).digest == cpu.score(text).digest
    np.testing.assert_array_equal(cuda.logits(PROMPTS[3]), cpu.logits(PROMPTS[3]))


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("precision", ["f32", "q8", "i8"])
def test_edits_and_captures_are_those_of_the_cpu(meshlm, tiny, precision):
    edits = [meshlm.Edit("attention", 0, head=1, positions=slice(1, None), scale=0)]
    items = [{"prompt": prompt, "edits": own} for prompt in PROMPTS for own in (edits, None)]

    def results(model):
        seen = model.inspect(
            PROMPTS[-1], capture=["attention_weights", "block_output", "logits"], edits=edits
        )
        generated = digests(model.generate_batch(items, **SETTINGS))
        return [generated, dict(seen), model.embed(PROMPTS), model.unembed(seen["block_output"])]

    cpu, cuda = (meshlm.Model(tiny, backend=backend, precision=precision) for backend in ("cpu", "cuda"))
    np.testing.assert_equal(results(cuda), results(cpu))


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("precision", ["f32", "q8", "i8"])
def test_classifications_are_those_of_the_cpu(meshlm, tiny, tmp_path, precision):
    folder = add_head(tiny, tmp_path / "classifier", ["no", "yes"])
    cpu, cuda = (meshlm.Model(folder, backend=backend, precision=precision) for backend in ("cpu", "cuda"))
    np.testing.assert_equal(*([result.logits for result in model.classify(PROMPTS)] for model in (cuda, cpu)))


def test_threads_share_a_model(gpu, model):
    with ThreadPoolExecutor(6) as threads:
        results = threads.map(lambda prompt: gpu.generate(prompt, **SETTINGS), PROMPTS)
    assert digests(results) == digests(model.generate_batch(PROMPTS, **SETTINGS))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_refused_and_the_parent_goes_on(gpu, model):
    child = os.fork()
    if child == 0:
        try:
            gpu.generate("a", steps=5)
        except RuntimeError as error:
            os._exit(0 if "fork()" in str(error) else 2)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert gpu.generate("a", steps=5).digest == model.generate("a", steps=5).digest


def test_pytorch_works_on_the_same_gpu_between_the_pieces_of_a_stream(gpu, model):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch cannot use the GPU")
    ones = torch.ones(1024, 1024, device="cuda")
    stream = gpu.stream("the dog", **SETTINGS)
    products = [ones @ ones for _ in stream]
    assert {product.mean().item() for product in products} == {1024}
    assert stream.result.digest == model.generate("the dog", **SETTINGS).digest


def test_each_side_decompresses_what_the_other_compressed(gpu, model):
    text = "".join(PROMPTS).encode() * 60
    packed = gpu.compress(text)
    assert packed == model.compress(text)
    assert len(packed) < len(text)
    assert gpu.decompress(packed) == model.decompress(packed) == text
