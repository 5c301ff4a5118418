"""The explorer's page in headless Chromium, used as a person would: by keys and by the mouse."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

import tinygrad_np as tg
from tinygrad_np import nn, viz


@pytest.fixture(scope="module")
def chromium():
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert browser and driver, "these tests need chromium and chromedriver on the PATH"
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in "headless", "no-sandbox", "disable-dev-shm-usage", "disable-background-networking":
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


class Page:
    def __init__(self, driver, folder):
        self.driver, self.path = driver, folder / "page.html"

    def load(self, html, width=1100):
        self.path.write_text(html, encoding="utf-8")
        size = {"width": width, "height": 640, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.get(self.path.as_uri())

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def text(self, selector):
        return " ".join(self.one(selector).text.split())

    def card(self, label):
        return next(each for each in self.all(".node") if each.get_attribute("aria-label") == label)

    def words_on(self, label):
        return [each.get_attribute("textContent") for each in self.card(label).find_elements("css selector", "text")]

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def box(self, element):
        return self.driver.execute_script("return arguments[0].getBoundingClientRect().toJSON()", element)

    def is_in_view(self, element, within="#stage"):
        box, frame = self.box(element), self.box(self.one(within))
        return all(
            frame[low] <= box[low] <= box[high] <= frame[high] for low, high in (("left", "right"), ("top", "bottom"))
        )


@pytest.fixture
def page(chromium, tmp_path):
    yield Page(chromium, tmp_path)
    assert chromium.get_log("browser") == []  # no error, and nothing that the content policy had to block


def neuron():
    w, x = tg.tensor(3.0, requires_grad=True), viz.named(tg.tensor(2.0), "x")
    with viz.watch():
        loss = viz.named(w * x, "y") + viz.named(w**2, "decay")
    return viz.explore({"loss": loss}, {"w": w})


def transformer():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 12)
    return viz.explore(model, tg.randn(2, 4, 8), loss=lambda out: out[:, 0, 0].sum())


def test_stepping_fills_in_values_and_then_gradients(page):
    page.load(neuron().html)
    assert page.words_on("y = mul") == ["y = mul", "value", "·", "grad", "·"]
    page.press(Keys.RIGHT)
    assert page.words_on("y = mul")[2] == "6" and "mul(3, 2) = 6" in page.text("#step")
    page.press("b", Keys.RIGHT, Keys.RIGHT)
    assert page.words_on("w")[-1] == "6"
    page.one("#next").click()
    assert page.one(".node.active") == page.card("y = mul") and len(page.all(".edge.active")) == 1
    assert page.text(".product") == "1 upstream × 2 local derivative = 2 contribution"
    assert page.text(".rule code") == "g * y" and "6 + 2 = 8" in page.text(".sum") and page.words_on("w")[-1] == "8"
    page.one("#previous").click()
    assert page.words_on("w")[-1] == "6"
    page.press(Keys.END, Keys.RIGHT)
    assert page.text("#count") == "8 / 8"
    page.one("#slider").click()
    assert page.text("#count") == "4 / 8"
    page.press(Keys.LEFT)  # one step, though the slider has the focus
    assert page.text("#count") == "3 / 8"
    assert page.driver.execute_script("return performance.getEntriesByType('resource')") == []


def test_a_click_shows_details_and_a_drag_pans(page):
    page.load(neuron().html)
    card = page.card("y = mul")
    before = page.box(card)
    ActionChains(page.driver).drag_and_drop_by_offset(card, -40, 20).perform()
    assert page.box(card)["x"] == pytest.approx(before["x"] - 40, abs=1) and not page.one("#details").is_displayed()
    ActionChains(page.driver).scroll_from_origin(ScrollOrigin.from_element(card), 0, 200).pause(0.2).perform()
    assert page.box(card)["width"] < 0.9 * before["width"]
    page.press("0")
    assert page.box(card) == pytest.approx(before, abs=1)
    card.click()
    assert "shape scalar, float32 value 6 gradient 1 saved y 2" in page.text("#details")
    page.press(Keys.ESCAPE)
    assert not page.one("#details").is_displayed()


def test_modules_open_and_close_by_mouse_and_by_keyboard(page):
    page.load(transformer().html)
    ActionChains(page.driver).double_click(page.card("layers.0: TransformerEncoderLayer")).perform()
    assert page.text("#path") == "graph › layers.0: TransformerEncoderLayer"
    page.press(Keys.ESCAPE, Keys.TAB, Keys.ENTER)  # the focus returns to the closed module, and moves to the next
    assert page.text("#path") == "graph › layers.1: TransformerEncoderLayer"
    page.one("#path button").click()
    assert page.text("#path") == "graph"


def test_a_module_under_the_panel_opens_by_a_double_click(page):
    page.load(transformer().html)
    ActionChains(page.driver).double_click(page.card("layers.4: TransformerEncoderLayer")).perform()
    assert page.text("#path") == "graph › layers.4: TransformerEncoderLayer"


def test_search_opens_the_module_that_holds_a_match(page):
    page.load(transformer().html)
    page.press("/", "7.self_attn.in_proj_b", Keys.ENTER)
    assert page.text("#path") == "graph › layers.7: TransformerEncoderLayer › self_attn: MultiheadAttention"
    assert page.text("#details h2") == "layers.7.self_attn.in_proj_bias" and page.text("#count").startswith("0 /")
    assert page.words_on("layers.7.self_attn.in_proj_bias")[0] == "in_proj_bias"
    assert page.is_in_view(page.one(".node.selected"))
    page.press("/", "nothing")
    assert page.text("#found") == "No matches"


def test_steps_open_modules_unless_follow_is_off(page):
    page.load(transformer().html)
    page.press(Keys.RIGHT)
    assert "self_attn" in page.text("#path")
    page.one("#follow").click()
    page.press(Keys.ESCAPE, Keys.ESCAPE, Keys.RIGHT)
    assert page.text("#path") == "graph" and page.one(".node.active") == page.card("layers.0: TransformerEncoderLayer")


def lstm():
    return viz.explore(nn.LSTM(3, 4, 2), tg.randn(5, 2, 3), loss=lambda out: out[0].sum())


def many_paths():
    weights = [tg.tensor(0.1 * at, requires_grad=True) for at in range(40)]
    with viz.watch():
        hidden = [(each * each).tanh() for each in weights]
        return viz.explore(tg.stack([one * other for one, other in zip(hidden, hidden[::-1])]).sum())


@pytest.mark.parametrize("make", [neuron, lstm, transformer, many_paths])
def test_every_step_lights_its_op_and_an_arrow_to_each_input(page, make):
    page.load(make().html)
    faults = """return steps.flatMap((step, position) => {
        go(position);
        const inputs = new Set([...step.sources, ...step.flows.map((flow) => flow.target)].map(cardFor));
        const count = (selector) => document.querySelectorAll(selector).length;
        return count(".node.active") === +(step.item !== null) && count(".edge.active") === inputs.size ? [] : position;
    })"""
    assert page.driver.execute_script(faults) == []


def test_a_chain_of_5000_ops_shows_one_small_range_at_a_time(page):
    y = tg.tensor(0.3, requires_grad=True)
    with viz.watch():
        for _ in range(5000):
            y = y.sin()
    page.load(viz.explore(y).html)
    page.press(Keys.END, Keys.LEFT)
    assert page.text("#count") == "10001 / 10002" and page.text("#path").endswith("ops 1–16")
    assert len(page.all(".node")) == 18 and page.is_in_view(page.one(".node.active"))


def test_a_narrow_window(page):
    page.load(transformer().html, width=340)
    page.press("b", *[Keys.RIGHT] * 8)
    assert page.is_in_view(page.one(".node.active"))
    page.one(".node.active").click()
    for selector in "#next", "#slider", "#search", "#details", "#step":
        assert page.is_in_view(page.one(selector), within="body"), selector
    assert page.driver.execute_script("return byId('step').scrollWidth") <= 340


NAMES = ["</script><b id=x>", "<!--<script>", "<img src=x onerror=alert(1)>", "\"'\\N\\n&amp; $data ${0}", "é→层"]


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(page, name):
    inner = nn.Sequential(nn.Tanh(), nn.Tanh())
    model = nn.Sequential()
    model.add_module(name, inner)
    x = tg.tensor(1.0, requires_grad=True)
    with viz.watch(model):
        loss = model(x * x)
    page.load(viz.explore(loss, {name: x}).html)
    assert page.words_on(name)[0] == name == page.words_on(f"{name}: Sequential")[0]
    page.press(Keys.RIGHT, Keys.RIGHT)
    assert page.text("#path") == f"graph › {name}: Sequential"
    page.press(Keys.END, Keys.LEFT)
    page.card(name).click()
    assert page.text("#details h2") == name and page.text(".flow h3") == f"to {name}"
    assert page.all("img, b") == [] and len(page.all("script")) == 2


def test_two_frames_in_a_notebook_step_apart(page):
    page.load("<!DOCTYPE html>" + neuron()._repr_html_() * 2)
    counts = []
    for at, frame in enumerate(page.all("iframe")):
        page.driver.switch_to.frame(frame)
        if at == 0:
            page.one("#next").click()
            page.press(Keys.RIGHT)
        counts.append(page.text("#count"))
        page.driver.switch_to.default_content()
    assert counts == ["2 / 8", "0 / 8"]
