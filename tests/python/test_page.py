"""The built-in page, in headless Chromium. Screenshots land beside the program."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from protocols import CHAT, COUNT, COUNTED, body_for

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: "Security Policy" in message.text and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or problems.append(request.url))
    yield page
    page.close()
    assert problems == []


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    answer = page.locator("article").last
    expect(answer.get_by_role("button", name="Regenerate")).to_be_visible()
    return answer


def test_a_chat_behind_a_key_with_the_engines_figures(serve, page, tandem):
    owners = ("--expert-device", "cpu,cpu", "--hot-experts", 6)
    server = serve("--api-key", "secret", "--temperature", 0, "--draft", "mini", "--draft-width", 4, *owners)
    assert "default-src 'none'" in page.goto(server.url).headers["content-security-policy"]
    for key, state in (("wrong", page.get_by_text("That key is wrong")), ("secret", page.get_by_text("Ready"))):
        page.locator("#key").fill(key)
        page.keyboard.press("Enter")
        expect(state).to_be_visible()

    say(page, "Anna lives in Paris.")
    answer = say(page, COUNT)
    expect(answer.locator(".reasoning")).to_have_text("I count from 1 to 12.")
    expect(answer.locator(".content")).to_have_text(COUNTED)
    answer = say(page, "Where does Anna live?")
    expect(answer.locator(".content")).to_have_text("Anna lives in Paris.")
    answer.get_by_role("button", name="Regenerate").click()
    expect(page.locator("#hits")).to_have_text("3 of 4 requests")
    expect(page.locator("article")).to_have_count(3)
    for figure in ("#speed", "#reused", "#accepted"):
        expect(page.locator(figure)).to_have_text(re.compile("^[1-9]"))
    expect(page.locator("#experts")).to_be_visible()
    # Main has 6 in each layer, the drafter's too.
    expect(page.locator("#owners dd")).to_have_text(["36", re.compile("^[1-9]"), re.compile("^[1-9]")])
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=tandem.parent / f"page-{scheme}.png")

    page.get_by_role("button", name="New chat").click()
    expect(page.locator("article")).to_have_count(0)


def test_markup_is_shown_as_text(serve, page):
    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    server = serve("--alias", markup)
    # mini cannot be talked into writing markup, so a schema makes it.
    format = {"type": "json_schema", "json_schema": {"schema": {"const": markup}}}
    forced = body_for(CHAT, COUNT, stream=True, think=False, temperature=0, response_format=format)
    page.route(f"**{CHAT}", lambda route: route.continue_(post_data=forced))
    page.goto(server.url)
    expect(say(page, markup).locator(".content")).to_contain_text(markup)
    expect(page.locator(".user")).to_have_text(markup)
    expect(page.locator("#model")).to_contain_text(markup)
    expect(page.locator("img, b")).to_have_count(0)


def test_stop_frees_the_engine_and_a_refusal_is_shown(serve, page):
    # Nearly every token of this model is noise, and with one candidate it repeats itself without an end.
    server = serve("--temperature", 0, "--parallel", 1, "--max-body", "1KiB", model="synthetic:tiny")
    page.goto(server.url)
    page.get_by_role("button", name=COUNT).click()
    expect(page.locator(".reasoning")).to_have_text(re.compile("."))
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Stopped")).to_be_visible()
    server.wait_until_idle()
    assert server.metrics()["requests_cancelled_total"] == 1
    expect(say(page, "x" * 2000).get_by_role("alert")).to_have_text("the body is larger than 1.0 KiB")


@pytest.mark.parametrize(("model", "thinks"), [("mini", True), ("synthetic:granite-tiny", False)])
def test_thinking_is_offered_only_by_a_model_that_thinks(serve, page, model, thinks):
    page.goto(serve("--max-ctx", 256, model=model).url)
    expect(page.get_by_text("Ready")).to_be_visible()
    expect(page.locator("#thinking")).to_be_visible(visible=thinks)


HOSTILE = """<script>window.hacked = 1</script> <img src="/fetched" onerror="window.hacked = 1">

![image](/fetched) ![image](http://127.0.0.1:1/fetched) [link](javascript:window.hacked=1) [safe](http://127.0.0.1:1/)

```"><img src=/fetched>
<img src="/fetched">
```

| a |
|--:|
| <iframe src="/fetched"></iframe> |
"""


def test_a_hostile_reply_runs_and_fetches_nothing(serve, script, page):
    model, fields = script({"hostile": HOSTILE})
    page.route(f"**{CHAT}", lambda route: route.continue_(post_data=route.request.post_data_json | fields["hostile"]))
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(serve(model=model).url)
    for content in (say(page, "Hello").locator(".content"), page.reload() and page.locator(".content")):
        expect(content).to_contain_text("<script>window.hacked = 1</script>")
        expect(content.locator("td.right")).to_contain_text("<iframe")
        expect(content.locator("script, img, iframe")).to_have_count(0)
        expect(content.locator("a:not([href^='http://127.0.0.1:1/'])")).to_have_count(0)
        assert page.evaluate("window.hacked") is None
    assert not any("fetched" in url for url in requested)


def test_chats_are_edited_and_kept_with_their_system_prompt(serve, page):
    server = serve("--temperature", 0, "--effort", "none", "--log-prompts")
    page.goto(server.url)
    page.get_by_text("System prompt").click()
    page.get_by_label("System prompt").fill("Be brief.")
    say(page, "Anna lives in Paris.")
    say(page, COUNT)
    page.get_by_role("button", name="Edit").first.click()
    page.get_by_label("Edited text").fill("Anna lives in Oslo.")
    page.get_by_role("button", name="Send again").click()
    expect(page.get_by_role("button", name="Regenerate")).to_be_visible()
    expect(page.locator(".user")).to_have_text(["Anna lives in Oslo."])

    page.get_by_role("button", name="New chat").click()
    say(page, COUNT)
    page.reload()
    expect(page.locator(".content")).to_have_text([COUNTED])
    page.get_by_role("button", name="Chats").click()
    page.get_by_role("button", name="Anna lives in Oslo.").click()
    say(page, "Where does Anna live?")
    assert re.search("Be brief.<｜User｜>Anna lives in Oslo.<.*Where does Anna live", server.log())
    page.get_by_role("button", name="Chats").click()
    page.get_by_role("button", name="Delete").first.click()
    page.reload()
    page.get_by_role("button", name="Chats").click()
    expect(page.locator("#chat-list .title")).to_have_text([COUNT])


def test_granites_table_list_and_code_render(serve_granite, page, tandem):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.set_viewport_size({"width": 1280, "height": 1040})
    page.goto(serve_granite("--max-tokens", 200, "--alias", "granite").url)
    page.get_by_text("System prompt").click()
    page.get_by_label("System prompt").fill("Answer in Markdown, as briefly as you can.")
    page.get_by_text("System prompt").click()
    expect(say(page, "Make a table of Norway and Japan with their capitals.").locator("table")).to_contain_text("Oslo")
    expect(say(page, "Give a numbered list of three fruits.").locator("li")).to_have_count(3)
    code = say(page, "Write a Python function that adds two numbers. Give only the code.")
    expect(code.locator(".hljs-keyword").first).to_have_text("def")
    code.get_by_role("button", name="Copy").first.click()
    expect(code.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == code.locator("pre code").first.text_content()
    page.screenshot(path=tandem.parent / "page-granite.png")
    page.set_viewport_size({"width": 375, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.screenshot(path=tandem.parent / "page-phone.png")

    # A schema makes Granite write exactly this.
    hostile = "<script>window.hacked = 1</script> ![image](/fetched) <img src=/fetched>"
    forced = {"response_format": {"type": "json_schema", "json_schema": {"schema": {"const": hostile}}}}
    page.route(f"**{CHAT}", lambda route: route.continue_(post_data=route.request.post_data_json | forced))
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    expect(say(page, "Go on.").locator(".content")).to_contain_text("<script>window.hacked = 1</script>")
    expect(page.locator(".content :is(script, img)")).to_have_count(0)
    assert page.evaluate("window.hacked") is None and not any("fetched" in url for url in requested)
