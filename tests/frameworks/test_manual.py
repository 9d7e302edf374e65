from tests import test_docs


def test_the_examples_of_the_integrations_page_run(mock, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    test_docs.test_the_examples_run(test_docs.NEEDS_FRAMEWORKS, mock, monkeypatch, tmp_path)
    assert mock.requests
