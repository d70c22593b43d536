import pytest

import bayesnet_mlc as bm
from tests.page.browser import IN_FIREFOX, chromium, firefox
from tests.page.reader import Reader


@pytest.fixture(scope="module")
def tab():
    # A new tab for each test would be slow. One for the whole session would leave Playwright's
    # event loop running under other tests.
    with (firefox if IN_FIREFOX else chromium)() as browser:
        yield browser.new_page(reduced_motion="reduce")


@pytest.fixture
def open_page(tab, tmp_path):
    """Write a model's page and open it. No test may cause a request, a dialog or an error."""
    paths, mishaps = [], []

    def opened(model, fragment="", size=None, **options):
        paths.append(tmp_path / f"{len(paths)}.html")
        bm.write_page(model, paths[-1], **options)
        tab.set_viewport_size(size or {"width": 1200, "height": 700})
        tab.goto(paths[-1].as_uri() + fragment)
        return Reader(tab)

    def on_request(request):
        if request.url.partition("#")[0] not in [path.as_uri() for path in paths]:
            mishaps.append(request.url)

    listeners = {
        "request": on_request,
        "pageerror": lambda error: mishaps.append(error.stack),
        "console": lambda message: mishaps.append(message.text),
        "dialog": lambda dialog: (mishaps.append(dialog.message), dialog.dismiss()),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    if not IN_FIREFOX:
        tab.emulate_media(media="screen")
    yield opened
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert mishaps == []
