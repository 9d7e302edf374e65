from io import BytesIO

import PIL.Image
import pytest

from pagefault import PagefaultError
from tests.support.mock_provider import MODELS, call


def png(width, height):
    PIL.Image.new("RGB", (width, height), "teal").save(file := BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize("model", MODELS)
def test_an_image_is_sent_counted_and_can_be_paged_back_in(ada, mock, model, tmp_path):
    ada.update(model=model, base_url=mock.url)
    (path := tmp_path / "cat.png").write_bytes(png(300, 300))

    ada.send("Look", images=[path])
    assert mock.requests[-1].last.images[0].data == path.read_bytes()
    assert ada.context().sections["messages"] > 200

    ada.working.compact()
    mock.script(call("page_in", ref="m1"))
    ada.send("What was in it?")
    assert not mock.rejections
    assert model == "compatible/m" or mock.requests[-1].last.images


def test_a_large_image_is_scaled_for_the_prompt_and_stored_whole(ada, mock):
    ada.send("Look", images=[png(4000, 3000)])

    assert PIL.Image.open(BytesIO(mock.requests[-1].last.images[0].data)).width < 1000
    assert ada.page("m1").images[0].width == 4000


def test_a_model_that_takes_no_images_is_told_of_them(ada, mock):
    mock.takes_images = False

    assert ada.send("Look", images=[png(10, 10)]).text == "OK."
    assert "cannot see" in mock.requests[-1].last.text


@pytest.mark.parametrize("image", [b"not a picture", png(50, 50)[:60], "missing.png"], ids=range(3))
def test_an_unreadable_image_is_refused(ada, image):
    with pytest.raises(PagefaultError, match="cannot be read"):
        ada.send("Look", images=[image])
