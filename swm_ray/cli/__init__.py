"""The command line. Each verb's module imports its work only once the arguments are read."""
