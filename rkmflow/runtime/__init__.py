"""Where work runs and what it may use: threads or a cluster, the memory budget, scratch disk, progress."""
