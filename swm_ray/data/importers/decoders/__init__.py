"""One module a kind of file, whichever layout it is part of."""
