# The work of bench/flows/load.js, by dlt's fastest route that reads the cells: typed Arrow batches skip its
# normaliser, and ADBC sends their Parquet file with a binary COPY.
import sys

import dlt
import pyarrow as pa
from pyarrow import csv

COLUMNS = {
    "id": pa.int64(),
    "booked_on": pa.date32(),
    "account": pa.string(),
    "amount": pa.decimal128(12, 2),
    "quantity": pa.int32(),
    "memo": pa.string(),
}


@dlt.resource
def payments(path):
    yield from csv.open_csv(path, convert_options=csv.ConvertOptions(column_types=COLUMNS))


pipeline = dlt.pipeline("payments", destination="postgres", dataset_name="public")
pipeline.run(payments(sys.argv[1]), loader_file_format="parquet")
