# The work of bench/flows/pages.js and look-ups.js by dlt's REST source, into JSON Lines with no compression. It has no
# setting for a rate: it retries a 429 after its Retry-After. Look-ups run in its pool of threads.
import json
import os

import dlt
from dlt.sources.rest_api import rest_api_source


@dlt.resource(selected=False)
def ids():
    with open(os.environ["INPUT"]) as lines:
        for line in lines:
            yield [json.loads(line)]


def pages(paginator):
    endpoint = {"path": "items", "params": {"limit": 100}, "data_selector": "data", "paginator": paginator}
    return [{"name": "items", "endpoint": endpoint}]


LOOK_UP = {"path": "items/{resources.ids.id}", "data_selector": "$", "paginator": "single_page"}
RESOURCES = {
    "cursor": pages({"type": "cursor", "cursor_path": "next", "cursor_param": "cursor"}),
    "offset": pages({"type": "offset", "limit": 100, "total_path": "total"}),
    "look-ups": [ids(), {"name": "items", "endpoint": LOOK_UP, "parallelized": True}],
}

source = rest_api_source({"client": {"base_url": os.environ["API_URL"]}, "resources": RESOURCES[os.environ["WORK"]]})
pipeline = dlt.pipeline("items", destination="filesystem", dataset_name="api")
pipeline.run(source, loader_file_format="jsonl")
