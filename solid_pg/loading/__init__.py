"""CSV, TSV and Parquet files into new tables. The entry point is `solid_pg.loading.table.load`."""
