"""Scores CSV files with dlrm as a careful user would: pandas_loop.py MODEL OUTPUT INPUT...

It reads large chunks with the types given, runs large batches through one callable, and writes each
row's id and score. The seconds that it prints leave out importing the libraries.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow.compat.v1 as tf
from jobs import DENSE, SPARSE

CHUNK_ROWS = 65_536
BATCH_ROWS = 1024


def score(model: str, output: str, *inputs: str) -> None:
    types = dict.fromkeys(DENSE, np.float32) | dict.fromkeys(SPARSE, np.int32)
    with tf.Graph().as_default(), tf.Session() as session, Path(output).open("w") as file:
        tf.import_graph_def(tf.GraphDef.FromString(Path(model).read_bytes()), name="")
        run = session.make_callable("y:0", ["numbers:0", "ids:0"])
        file.write("id,y\n")
        for path in inputs:
            for chunk in pd.read_csv(path, dtype=types, chunksize=CHUNK_ROWS):
                numbers, ids = (np.ascontiguousarray(chunk[names]) for names in (DENSE, SPARSE))
                batches = [slice(i, i + BATCH_ROWS) for i in range(0, len(chunk), BATCH_ROWS)]
                y = np.concatenate([run(numbers[rows], ids[rows]) for rows in batches])
                chunk[["id"]].assign(y=y).to_csv(file, index=False, header=False)


if __name__ == "__main__":
    began = time.perf_counter()
    score(*sys.argv[1:])
    print(json.dumps({"seconds": time.perf_counter() - began}))
