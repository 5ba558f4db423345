"""Recording asks the table, and the compiler the expansions, so the two must agree."""

from lazyarr.ops import expansions, table


def test_the_table_lists_exactly_what_has_an_expansion():
    expanded = {name: set("".join(row)) - {"e"} for name, row in expansions.ROWS.items()}
    assert {name: set(kinds) for name, kinds in table.KINDS.items()} == expanded | {"cast": set("biufc")}
