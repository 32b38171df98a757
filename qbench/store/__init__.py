"""The result schema and its Parquet files."""
