"""The ops on bytes and integers as other libraries compute them."""

from __future__ import annotations

import contextlib
import hashlib
import sqlite3
import zlib
from typing import Any

import crc32c
import networkx as nx
import numpy as np
import randomgen
import scipy.optimize
import scipy.sparse
import xxhash
from google.protobuf import message
from google.protobuf.internal import decoder, encoder, wire_format


def messages(data: Any, lengths: Any) -> list[bytes]:
    ends = [None] * len(data) if lengths is None else lengths
    return [row[:end].tobytes() for row, end in zip(data, ends, strict=True)]


def crc32(data: Any, polynomial: str, lengths: Any = None) -> Any:
    checksum = zlib.crc32 if polynomial == "ieee" else crc32c.crc32c
    return np.array([checksum(it) for it in messages(data, lengths)], np.uint32)


def sha256(data: Any, lengths: Any = None) -> Any:
    return np.array([list(hashlib.sha256(it).digest()) for it in messages(data, lengths)], np.uint8)


def xxhash32(data: Any, seed: int, lengths: Any = None) -> Any:
    return np.array([xxhash.xxh32_intdigest(it, seed) for it in messages(data, lengths)], np.uint32)


def xxhash64(data: Any, seed: int, lengths: Any = None) -> Any:
    return np.array([xxhash.xxh64_intdigest(it, seed) for it in messages(data, lengths)], np.uint64)


def philox(counter: Any, key: Any) -> Any:
    def words(counter: Any) -> Any:
        """The generator counts on before it draws."""
        before, own = (int.from_bytes(it.tobytes(), "little") for it in (counter, key))
        start = (before - 1) % 2**128
        return randomgen.Philox(counter=start, key=own, number=4, width=32).random_raw(4)

    return np.array([words(it) for it in counter], np.uint32)


def varint_encode(x: Any, zigzag: bool) -> Any:
    values = np.vectorize(wire_format.ZigZagEncode, "O")(x.view(np.int64).astype("O"))
    rows = [b"".join(map(encoder._VarintBytes, it)) for it in (values if zigzag else x).tolist()]
    padded = [list(it.ljust(10 * x.shape[-1], b"\xff")) for it in rows]
    return np.array(padded, np.uint8), np.array([len(it) for it in rows])


def varint_decode(data: Any, zigzag: bool, lengths: Any = None) -> Any:
    values = np.ones(data.shape, np.uint64)
    counts, sizes = np.zeros((2, len(data)), np.int32)
    for row, text in enumerate(messages(data, lengths)):
        with contextlib.suppress(IndexError, message.DecodeError):
            while True:
                value, end = decoder._DecodeVarint(text, int(sizes[row]))
                # Protocol Buffers drops the bits past the 64th. The op stops there, as Go does.
                if end - sizes[row] == 10 and text[end - 1] > 1:
                    break
                value = wire_format.ZigZagDecode(value) if zigzag else value
                values[row, counts[row]] = value % 2**64
                counts[row], sizes[row] = counts[row] + 1, end
    return values, counts, sizes


def utf8_validate(data: Any, lengths: Any = None) -> Any:
    def of_row(text: bytes) -> tuple[bool, int]:
        try:
            text.decode()
        except UnicodeDecodeError as error:
            return False, error.start
        return True, len(text)

    return tuple(map(np.array, zip(*map(of_row, messages(data, lengths)), strict=True)))


def radix_sort(keys: Any, begin_bit: int, end_bit: int, descending: bool) -> Any:
    digits = keys >> begin_bit & 2 ** (end_bit - begin_bit) - 1
    order = np.argsort(~digits if descending else digits, kind="stable")
    return np.take_along_axis(keys, order, -1), order


def queried(query: str, **tables: Any) -> Any:
    """Each table has the columns a and b."""
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        for name, rows in tables.items():
            database.execute(f"create table {name} (a, b)")
            database.executemany(f"insert into {name} values (?, ?)", rows.tolist())
        return np.array(database.execute(query).fetchall(), np.int64)


def segmented_rank(keys: Any, segments: Any, method: str, descending: bool) -> Any:
    order = "a desc" if descending else "a"
    rank = {"min": "rank()", "max": "count()", "dense": "dense_rank()", "ordinal": "row_number()"}
    window = f"partition by b order by {order}{', rowid' * (method == 'ordinal')}"
    query = f"select {rank[method]} over ({window}) from t order by rowid"
    return queried(query, t=np.stack([keys, segments], -1))


def span_overlap(spans: Any, queries: Any, pairs: Any, count: Any) -> None:
    """This goes span by span, where the op's reference goes query by query."""
    query = "select q.rowid - 1, s.rowid - 1 from s cross join q on max(s.a, q.a) < min(s.b, q.b)"
    found = queried(query, s=spans, q=queries).reshape(-1, 2)
    pairs[: len(found)], count[...] = found[: len(pairs)], len(found)


def span_search(spans: Any, positions: Any) -> Any:
    passed = np.searchsorted(spans.ravel(), positions, "right")
    return np.where(passed % 2 == 1, passed // 2, -1)


def connected_components(edges: Any, nodes: int) -> Any:
    graphs = (scipy.sparse.coo_array((np.ones(len(it)), it.T), (nodes, nodes)) for it in edges)
    return np.stack([scipy.sparse.csgraph.connected_components(it, False)[1] for it in graphs])


def topological_levels(edges: Any, nodes: int) -> Any:
    levels = np.full((len(edges), nodes), -1)
    for row, own in enumerate(edges.tolist()):
        graph = nx.empty_graph(nodes, nx.DiGraph)
        graph.add_edges_from(own)
        with contextlib.suppress(nx.NetworkXUnfeasible):
            for level, members in enumerate(nx.topological_generations(graph)):
                levels[row, members] = level
    return levels


def sparse_assignment(edges: Any, costs: Any, sources: int, targets: int) -> Any:
    """A missing edge costs more than all the others together."""
    missing, chosen = 2.0**40, np.full((len(edges), sources), -1)
    for row in range(len(edges)):
        dense = np.full((sources, targets), missing)
        np.minimum.at(dense, tuple(edges[row].T), costs[row])
        left, right = scipy.optimize.linear_sum_assignment(dense)
        chosen[row, left] = np.where(dense[left, right] < missing, right, -1)
    return chosen
