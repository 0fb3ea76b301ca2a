"""Speed beside the peers: `make bench`. docs/performance.md has the method."""
