"""The page, in headless Chromium. Screenshots are left in the build folder's screenshots/."""

import math
import os
import re
import subprocess

import pytest
from browsing import (
    CONTROL,
    DOWN,
    END,
    ENTER,
    ESCAPE,
    HOME,
    LEFT,
    PHONE,
    RIGHT,
    SHIFT,
    TAB,
    UP,
    Page,
    start_chromium,
)
from programs import CONTEXT, TIMEOUT, copy_model, ids, spell
from serving import wait_until

pytestmark = pytest.mark.skipif("MESH_TEST_SLOW" not in os.environ, reason="needs a browser: `.ci/run page`")

SELECTED = '.token[aria-selected="true"]'
MARKUP = '</textarea><img src=x onerror="document.title=1"><script>document.title=1</script> &amp; <b>bold'
SHELL = '--it\'s "$HOME" `echo a` $(echo b) !! \\n * ;\n\n# ~ '
STORY = "the old man, über  alles,\nrows 3 boats to 東京 🙂."
DRAGON = (
    "The keeper opened the door and found a dragon in the kitchen. It had made a pot of tea, and was reading "
    "the morning paper by the light of its own breath."
)


@pytest.fixture(scope="module")
def chromium():
    with start_chromium() as driver:
        yield driver


@pytest.fixture
def page(chromium, server):
    page = Page(chromium)
    page.open(server)
    yield page
    assert page.complaints() == []


@pytest.fixture
def screenshot(chromium, build):
    (build / "screenshots").mkdir(exist_ok=True)
    return lambda name: chromium.save_screenshot(str(build / "screenshots" / f"{name}.png"))


@pytest.fixture
def reproduce(page, build, models):
    """Pastes the page's command into a shell, and returns it once it has printed the page's digest."""

    def run():
        command, digest = page.copy_command(), page.text("#digest")
        assert command == page.text("#command") and re.fullmatch("[0-9a-f]{16}", digest)
        env = {**os.environ, "PATH": f"{build}:{os.environ['PATH']}", "HF_HUB_OFFLINE": "1"}
        process = subprocess.run(
            ["sh", "-c", command], cwd=models, env=env, capture_output=True, timeout=TIMEOUT
        )
        assert process.returncode == 0 and digest.encode() in process.stdout + process.stderr, process.stderr
        return command

    return run


def generated(program, *flags):
    """With the page's own temperature and top-p."""
    return program("mesh-gen").record("--temperature", 0.8, "--top-p", 0.95, "--top-logprobs", 9, *flags)


def heats(page):
    return page.each(".ink", "Number(it.style.getPropertyValue('--heat'))")


def heat(logprob):
    return pytest.approx(min(-logprob / math.log(2) / 20, 1))


def test_text_streams_in_and_can_be_stopped(page, serve):
    steps, allow_steps = os.pipe()
    gated = {"binary": "tests/serve/gated-mesh-serve", "env": {"GATE_STEPS": str(steps)}, "pass_fds": [steps]}
    with serve("--draft", "none", **gated) as server, os.fdopen(allow_steps, "wb", 0) as gate:
        os.close(steps)
        page.open(server)
        page.set(seed=1)
        page.press("the dog", CONTROL + ENTER)
        for _ in range(2):
            shown = len(heats(page))
            gate.write(bytes(5))
            wait_until(lambda shown=shown: len(heats(page)) > shown)
            assert (page.text("#status"), page.text("#continue")) == ("Writing…", "Stop")
        page.click("#continue")
        page.wait()
        assert page.text("#status").startswith("Stopped") and not page.shows("#copy")
        server.wait_for(requests_abandoned_total=1)


@pytest.mark.parametrize(
    ("text", "settings", "source"),
    [
        ("the dog", {}, "--prompt"),
        ("", {"temperature": 0}, "--prompt"),
        (SHELL, {"temperature": 1.23456789, "top-p": 0.123456789, "seed": 2**53 - 1}, "--prompt"),
        ("\ufeff" + STORY, {"steps": 1000}, "--prompt"),
        ("a\tb \x1b[2J", {}, "--ids"),
    ],
    ids=["a drawn seed", "empty and greedy", "shell", "to the context's end", "control characters"],
)
def test_the_command_gives_the_digest(page, reproduce, text, settings, source):
    page.submit("#continue", text, **{"steps": 12, **settings})
    assert reproduce().startswith(f"mesh-gen {source} ")
    if text:
        page.submit("#score", text)
        assert reproduce().startswith(f"mesh-score {source.replace('prompt', 'text')} ")


@pytest.mark.parametrize("flags", [["--precision", "i8"], ["--sparse-pages", 1]], ids=str)
def test_the_command_has_the_flags_that_change_the_bits(page, serve, reproduce, flags):
    with serve(*flags) as server:
        page.open(server)
        for button in ["#continue", "#score"]:
            page.submit(button, "0123456789" * 24, steps=5)
            assert " ".join(map(str, flags)) in reproduce()


def test_words_are_shaded_as_mesh_score_scores_them(page, program):
    page.submit("#score", STORY)
    assert page.text("#passage") == STORY
    words = program("mesh-score").record("--text", STORY, "--bos", "--per", "word")["words"]
    found = []
    cells = page.each(".token", "[it.textContent, it.matches('.within-word')]")
    for (text, is_within_word), shade in zip(cells, heats(page), strict=True):
        if is_within_word:
            assert shade == found[-1][1]
            found[-1][0] += text
        else:
            found.append([text, shade])
    assert [(text.strip(), shade) for text, shade in found if text.strip()] == [
        (word["word"], heat(word["logprob"])) for word in words
    ]
    assert len(set(page.each(".ink", "getComputedStyle(it).backgroundColor"))) == len(set(heats(page))) > 2


def test_going_on_from_an_alternative(page, program, reproduce):
    page.submit("#continue", "the dog", seed=1, steps=12)
    first = generated(program, "--prompt", "the dog", "--seed", 1, "--steps", 12)
    assert (page.text("#passage"), page.text("#digest")) == ("the dog" + first["text"], first["digest"])
    assert heats(page)[:3] == [heat(logprob) for logprob in first["logprobs"][:3]]
    page.click("#token-2")
    shares = page.each("#alternatives button", "parseFloat(it.lastChild.textContent) / 100")
    assert shares[:9] == pytest.approx([math.exp(value) for value in first["top_logprobs"][2]], abs=5e-4)

    page.pick(2, 4)
    kept = [*first["prompt_tokens"], *first["tokens"][:2], first["top_tokens"][2][4]]
    second = generated(program, "--ids", ids(kept), "--seed", 1, "--steps", 12)
    assert page.text("#passage") == spell(kept + second["tokens"]).decode(errors="replace")
    assert page.text("#digest") == second["digest"] and page.one(".picked", "it.id") == "token-2"
    assert f"--ids {ids(kept)} " in reproduce()

    page.click("#back")
    assert (page.text("#passage"), page.text("#digest")) == ("the dog" + first["text"], first["digest"])
    assert not page.shows("#back")


def test_a_model_without_bos_leaves_the_first_token_unscored(page, serve, models, tmp_path, reproduce):
    folder = copy_model(models / "tiny", tmp_path / "it's a model", bos_token_id=None, eos_token_id=None)
    (folder / "tokenizer_config.json").write_text('{"bos_token": null, "eos_token": null}')
    with serve("--model", folder, "--model-name", folder) as server:
        page.open(server)
        page.submit("#score", STORY, steps=3)
        page.click("#token-0")
        assert page.text("#passage") == STORY and "it has no score" in page.text("#surprisal")
        assert "--bos" not in reproduce()
        page.pick(1, 0)
        assert reproduce().startswith("mesh-gen --ids ")


def test_the_command_is_selected_where_there_is_no_clipboard(page):
    page.submit("#continue", "a\nb", steps=1)
    page.run("delete Navigator.prototype.clipboard")  # as on a page from another machine, without TLS
    page.click("#copy")
    assert page.run("return String(getSelection())") == page.text("#command")


def test_a_text_longer_than_the_context(page, reproduce):
    text = "0123456789" * (CONTEXT // 8)
    page.submit("#continue", text, steps=5)
    assert "longer than the model's context" in page.text("#error")
    page.submit("#score", text)
    assert page.text("#passage") == text and not page.shows("#error")
    reproduce()
    page.pick(len(text) - 1, 0)
    assert "did not see the first" in page.text("#status")
    reproduce()


def test_markup_stays_text(page, serve):
    with serve("--model-name", MARKUP) as server:
        page.open(server)
        for button in ["#continue", "#score"]:
            page.submit(button, MARKUP, steps=4)
            page.click("#token-0")
            assert page.text("#passage").startswith(MARKUP) and MARKUP in page.text("#command")
            assert page.each("main :is(img, script, b), #model *", "it.outerHTML") == []
        assert page.text("#picked") == "<" and page.text('[aria-current="true"] code') == "<"
        assert page.text("#model").startswith(MARKUP) and page.driver.title == f"{MARKUP} · mesh"


def test_the_browser_enforces_the_policy(page, server):
    page.submit("#continue", "a", steps=1)
    loaded = page.run("return performance.getEntriesByType('resource').map(({ name }) => name)")
    assert loaded and all(url.startswith(f"{server.url}/") for url in loaded)
    refusal = page.run("try { document.body.innerHTML = '<b>' } catch (error) { return error.name }")
    assert refusal == "TypeError"
    page.run("document.head.append(Object.assign(document.createElement('style'), { textContent: '*{}' }))")
    markup, style = page.complaints()
    assert "TrustedHTML" in markup and "style-src" in style


def test_the_keyboard_does_everything(page):
    def selected():
        assert page.one("#passage", "it.getAttribute('aria-activedescendant')") == page.one(SELECTED, "it.id")
        return int(page.one(SELECTED, "it.id").removeprefix("token-"))

    def tab_to(selector):
        for _ in range(12):
            page.press(TAB)
            if page.has_focus(selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    page.press("one two", SHIFT + ENTER, "one two", CONTROL + SHIFT + ENTER)
    page.wait()
    assert page.text("#status").startswith("Scored 4 words")
    tab_to("#passage")
    moves = []
    for key in [RIGHT, RIGHT, LEFT, DOWN, UP, END, RIGHT, HOME]:
        page.press(key)
        moves.append(selected())
    texts = page.each(".token", "it.textContent")
    assert moves == [0, 1, 0, texts.index("\n") + 1, 0, len(texts) - 1, len(texts) - 1, 0]

    page.press(RIGHT, ENTER, DOWN)
    assert page.has_focus("#alternatives > :nth-child(2)")
    page.press(ESCAPE)
    assert page.has_focus("#passage") and selected() == 1
    page.press(ENTER, ENTER)
    page.wait()
    assert page.one(".picked", "it.id") == "token-1" and page.has_focus("#passage")
    page.press(HOME, ESCAPE)
    assert not page.shows("#details")
    page.press(SHIFT + TAB, ENTER)
    assert page.text("#passage") == "one two\none two"
    tab_to("#copy")


def test_it_fits_a_phone(page, server):
    page.open(server, PHONE)
    page.submit("#score", STORY + " " + "w" * 200)
    for token in [0, len(heats(page)) - 1]:
        page.click(f"#token-{token}")
        assert page.one("html", "it.scrollWidth") == PHONE["width"]
        boxes = page.each("button, input, #panel, .token", "it.getBoundingClientRect().toJSON()")
        assert all(box["left"] >= 0 and box["right"] <= PHONE["width"] for box in boxes)
        assert 0 < page.box(SELECTED)["bottom"] <= page.box("#panel")["top"]
        assert page.box("#alternatives > :last-child")["bottom"] <= PHONE["height"]
        page.click("#close")
        assert not page.shows("#details")


def test_the_window_shows_what_is_new(page, server):
    def is_in_view(selector):
        return 0 <= page.box(selector)["top"] < page.box(selector)["bottom"] <= PHONE["height"]

    page.open(server, PHONE)
    page.submit("#score", "a\n" * 50, seed=1, steps=100)
    assert is_in_view("#token-0") and not is_in_view("#copy")
    page.pick(90, 0)
    assert is_in_view(".token:last-child") and is_in_view("#copy") and not is_in_view("#token-0")


# Paints colours over one another, and gives the result's relative luminance, as WCAG defines it.
LUMINANCE = """
const canvas = new OffscreenCanvas(1, 1).getContext("2d");
for (canvas.fillStyle of arguments) canvas.fillRect(0, 0, 1, 1);
const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => linear(byte / 255));
return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_legible_on_every_shade(page, scheme):
    page.prefer(scheme)
    page.submit("#score", "a")
    card = page.one("#ask", "getComputedStyle(it).backgroundColor")
    assert (page.run(LUMINANCE, card) > 0.5) == (scheme == "light")
    pairs = [(selector, card) for selector in ["#status", "#text"]]
    for tenths in range(11):
        page.one(".ink", f"it.style.setProperty('--heat', {tenths / 10})")
        pairs.append((".ink", page.one(".ink", "getComputedStyle(it).backgroundColor")))
    for selector, shade in pairs:
        text = page.run(LUMINANCE, page.one(selector, "getComputedStyle(it).color"))
        darker, lighter = sorted([text, page.run(LUMINANCE, card, shade)])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (selector, shade)


def test_an_api_key(page, serve, reproduce):
    with serve(env={"MESH_API_KEY": "sesame"}) as server:
        page.open(server)
        assert page.has_focus("#key") and not page.shows("#error") and not page.shows("#ask")
        page.press("barley", ENTER)
        wait_until(lambda: page.text("#error") == "The server did not accept that key.")
        page.press(" sesame ", ENTER)
        wait_until(lambda: not page.shows("#unlock"))
        assert page.has_focus("#text") and not page.shows("#error")
        page.open(server)
        for button in ["#continue", "#score"]:
            page.submit(button, "the dog", steps=3)
            assert "sesame" not in reproduce() + page.driver.current_url
        assert page.run("return localStorage.length + document.cookie.length") == 0


def test_failures_are_explained_and_lose_nothing(page, serve):
    with serve() as server:
        page.open(server)
        page.submit("#score", " ")
        assert page.text("#error") == "Type or paste a text to score."
        page.submit("#continue", "the dog", steps=3)
        passage = page.text("#passage")
        page.submit("#score", "0" * 20000)
        assert "the limit is 16384" in page.text("#error")
    page.submit("#continue", "the cat")
    assert "cannot be reached" in page.text("#error")
    assert (page.text("#passage"), page.one("#text", "it.value")) == (passage, "the cat")


def test_with_gpt2(page, serve, gpt2, reproduce, screenshot):
    """docs/guides/page.png is this test's light.png, made smaller by pngquant."""
    with serve("--model", "gpt2", "--model-name", "gpt2") as server:
        page.open(server)
        screenshot("empty")
        page.submit("#continue", "The dog", steps=18, temperature=0)
        assert page.text("#digest") == "0df888cc699107f9" and f"--revision {gpt2.name}" in reproduce()
        page.submit("#continue", "🙂" * 8, steps=4)
        assert page.each(".token", "it.textContent") == ["🙂", "🙂"]

        page.open(server)
        page.submit("#score", DRAGON)
        page.click("#token-8")
        screenshot("light")
        page.open(server, PHONE, "dark")
        page.click("#score-example")
        page.wait()
        shades = dict(zip(page.each(".ink", "it.textContent"), heats(page), strict=True))
        assert shades["wal"] == shades["rus"] > shades["lovely"] > shades["you"]
        reproduce()
        page.click("#token-5")
        screenshot("phone")
