import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def test_the_examples_on_embedding_run(own_model, monkeypatch, capsys):
    monkeypatch.chdir(own_model.parent)
    examples, names = re.findall(r"```python\n(.*?)```", (DOCS / "embedding.md").read_text(), re.DOTALL), {}
    assert len(examples) > 5
    for example in examples:
        exec(example, names)
    assert "Shared neighbours" in capsys.readouterr().out
