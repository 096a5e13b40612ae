"""Valid types and tables, and near misses of them, for property tests."""

from hypothesis import strategies as st

names = st.sampled_from(["a", "b", "c", "not", "2024", "a_day"])
primitives = st.sampled_from(
    ["int", "long", "float", "double", "decimal(9,2)", "decimal(12,2)", "string", "date", "timestamptz", "fixed(4)"]
)


def _maybe_required(types):
    return st.builds(str.__add__, types, st.sampled_from(["", "", "!"]))


def _nested(inner):
    fields = st.dictionaries(names, _maybe_required(inner), min_size=1, max_size=3)
    return (
        st.builds("list<{}>".format, _maybe_required(inner))
        | st.builds("map<{},{}>".format, primitives, _maybe_required(inner))
        | fields.map(lambda parts: "struct<" + ",".join(f"{name}:{type_}" for name, type_ in parts.items()) + ">")
    )


declarations = _maybe_required(st.recursive(primitives, _nested, max_leaves=4))


@st.composite
def damaged(draw, valid, pieces):
    """Valid text with a few pieces put in or cut out, which gets further into a parser than random text does."""
    text = draw(valid)
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(text)))
        insert = draw(st.sampled_from(pieces) | st.text(max_size=2))
        text = text[:start] + insert + text[start + draw(st.integers(0, 4)) :]
    return text
