import io

import numpy as np
from tensorboard.summary.writer.record_writer import RecordWriter

from dopatorch.training.event_files import framed


def test_records_are_framed_as_by_tensorboards_own_writer():
    random = np.random.default_rng(0)
    records = [
        random.bytes(length)
        for length in random.permutation([1] * 600 + [*range(200)] + [4] * 200 + [1023, 1024, 70_001])
    ]
    file = io.BytesIO()
    for record in records:
        RecordWriter(file).write(record)
    assert framed(records) == file.getvalue()
