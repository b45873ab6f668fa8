"""One module a layout. Each has `read(path) -> Source`."""
