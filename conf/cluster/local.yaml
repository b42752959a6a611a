name: local
# Worker processes; null starts one for each core
workers: null
# In each worker
threads: 1
