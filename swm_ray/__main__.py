"""`python -m swm_ray` is `swm-ray`."""

import sys

from swm_ray.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
