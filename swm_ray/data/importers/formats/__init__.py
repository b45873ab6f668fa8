"""One module a layout. Each has `read(path, options) -> Source`."""
