name: remote
# Such as tcp://scheduler:8786. TLS comes from Dask's own settings.
address: null
# Seconds to wait for the scheduler, and for a worker when there is none
timeout: 15
worker_timeout: 60
