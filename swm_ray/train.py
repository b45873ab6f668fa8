"""`python -m swm_ray.train` is `swm-ray train`."""

import sys

from swm_ray.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
