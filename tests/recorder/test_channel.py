"""What goes into the shared memory comes out of the writer's batches."""

import json
import os

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from torch_memtrace import schema
from torch_memtrace.channel import shared_memory as layout
from torch_memtrace.channel.outbox import Outbox
from torch_memtrace.common.codes import ROW, ROW_FIELDS
from torch_memtrace.replay import live_blocks
from torch_memtrace.writing import batches, daemonize


def new_channel():
    descriptor = layout.Channel.new_descriptor()
    try:
        return layout.Channel(descriptor)
    finally:
        os.close(descriptor)


def take(channel):
    return [(kind, bytes(content)) for kind, content in channel.take_rows(channel.words[layout.ROWS_HEAD])]


@given(st.integers(0, 200), st.lists(st.lists(st.tuples(st.integers(0, 2), st.binary(max_size=90)), max_size=4)))
def test_messages_arrive_whole_and_in_order_across_the_end_of_the_ring(before_end, rounds):
    channel = new_channel()
    channel.words[layout.ROWS_TAIL] = (64 << 20) - before_end - 8
    channel.words[layout.ROWS_HEAD] = channel.words[layout.ROWS_TAIL] + 8  # an empty message, so it does not rewind
    unread = [(0, b"")]
    for messages in rounds:
        assert all(channel.send(*message) for message in messages)
        assert take(channel) == unread + messages
        unread = []
    channel.detach()


def test_with_no_reader_rows_are_dropped_and_said_to_be_but_facts_are_not():
    channel = new_channel()
    outbox = Outbox(channel, lambda: 1)
    for _ in range(20):
        outbox.put("groups", "x" * (1 << 20))
    outbox.set_facts(rank=3)
    rows = [json.loads(content) for _, content in take(channel)]
    assert [row[0] for row in rows] == ["groups"] * 8 + ["missing", "fact"]
    channel.detach()
    outbox.set_facts(rank=4)  # as a forked child might
    assert channel.unread_bytes() == 0


def test_the_starter_and_the_channel_agree_on_where_the_writers_pid_goes():
    assert daemonize._WRITER_PID_AT == 8 * layout.WRITER_PID


def integers(kind):
    bits = min(kind.bit_width, 62) - 2  # their differences have to fit too
    return st.integers(-(2**bits), 2**bits)


EVENT = st.fixed_dictionaries({field.name: integers(field.type) for field in schema.EVENTS})


@given(st.lists(EVENT, min_size=1, max_size=3), st.sampled_from([1, 4096, 4097]))
def test_packed_rows_become_the_same_events(events, repeats):
    packed = b"".join(ROW.pack(*map(event.get, ROW_FIELDS)) for event in events)
    decoded = schema.decode_events(batches.batch_from_events(memoryview(packed * repeats)))
    assert pa.Table.from_batches([decoded]).equals(
        pa.concat_tables([pa.Table.from_pylist(events, schema.EVENTS)] * repeats)
    )


def test_an_undecodable_path_and_a_number_for_a_flag_are_stored():
    batch = batches.batch_from_rows(schema.TABLES["frames"], [(1, "caf\udce9.py", None, "", 1)])
    assert [column[0].as_py() for column in batch.columns] == [1, "caf\\udce9.py", None, "", True]


def test_replayed_rows_have_the_columns_of_the_format():
    assert list(live_blocks.COLUMNS) == schema.EVENTS.names
