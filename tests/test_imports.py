import grimp


def test_no_two_modules_import_each_other():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("owtjax", cache_dir=None)
    in_cycle = [
        (module, imported)
        for module in graph.modules
        for imported in graph.find_modules_directly_imported_by(module)
        if graph.chain_exists(imported, module)
    ]
    assert in_cycle == []
