"""From a tape to fusions: simplify, fuse, plan memory, and split among threads."""
