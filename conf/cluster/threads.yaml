name: threads
# null uses every core
threads: null
