"""Object storage: paths in `s3://` and `gs://` buckets, and the requests behind them."""
