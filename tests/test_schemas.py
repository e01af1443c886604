from schemas.generate import FOLDER, schemas


def test_the_schemas_match_the_models():
    stored = {path.name: path.read_text() for path in FOLDER.glob("*.schema.json")}
    assert stored == schemas(), "run `make schemas`"
