"""Other tools' data sets, read into an episode store. Nothing in a file is ever run."""
