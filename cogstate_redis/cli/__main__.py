"""Makes `python -m cogstate_redis.cli` the same as `cogstate`."""

import sys

from cogstate_redis.cli import main

if __name__ == "__main__":
    sys.exit(main())
