"""The bytes of a Zarr v3 group and its chunks.

Written and read directly, a small entry costs a tenth of what it does through zarr-python.
The tests hold this module to that library.
"""

import json
from typing import Any

import google_crc32c
import numpy as np

GROUP = "zarr.json"
CHECKSUM = b'{"attributes": {"checksum": "'
BLOSC = {"cname": "zstd", "clevel": 1, "shuffle": "shuffle", "typesize": 8, "blocksize": 0}
LISTED = "checksums_"

Checksums = dict[str, str]
"""The group's own list of each array's chunk checksums. A Zarr writer renews only the chunk's."""


def array_document(
    dimensions: tuple[str, ...],
    shape: tuple[int, ...],
    rows: int,
    data_type: str,
    packed: bool = False,
    **attributes: str,
) -> bytes:
    """The metadata of an array that is chunked along its first dimension, `rows` at a time."""
    codecs: list[dict[str, Any]] = [{"name": "bytes", "configuration": {"endian": "little"}}]
    if data_type == "string":
        codecs = [{"name": "vlen-utf8", "configuration": {}}]
    if packed:
        codecs.append({"name": "blosc", "configuration": BLOSC})
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [rows, *shape[1:]]}},
        # A dot keeps the chunks beside their metadata, which saves two directories an array.
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": "" if data_type == "string" else "NaN",
        "codecs": [*codecs, {"name": "crc32c"}],
        "dimension_names": dimensions,
        "attributes": {key: value for key, value in attributes.items() if value},
    }
    return json.dumps(metadata).encode()


def chunk_rows(metadata: dict[str, Any]) -> int:
    return metadata["chunk_grid"]["configuration"]["chunk_shape"][0]


def chunk_name(array: str, index: int, dimensions: int) -> str:
    return f"{array}/c.{index}" + ".0" * (dimensions - 1)


def encoded(values: np.ndarray, packed: bool = False) -> bytes:
    """A chunk: its content, and then its checksum."""
    if values.dtype.kind == "U":
        from numcodecs import VLenUTF8

        content: Any = bytes(VLenUTF8().encode(values.astype(object)))
    elif packed:
        from numcodecs import Blosc

        content = Blosc("zstd", 1, Blosc.SHUFFLE).encode(values)
    else:
        content = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    return b"".join([content, checksum(content)])


def checksum(content: Any) -> bytes:
    return google_crc32c.value(content).to_bytes(4, "little")


def list_checksum(checksums: Checksums, name: str, content: bytes) -> None:
    """Add an array's next chunk. A file that is no chunk is passed over."""
    array, _, file = name.partition("/")
    if file != GROUP:
        checksums[LISTED + array] = checksums.get(LISTED + array, "") + content[-4:].hex()


def is_as_listed(checksums: Checksums, name: str, checksum: bytes) -> bool:
    """Whether a chunk is the one that was written. The list is optional."""
    array, _, file = name.partition("/")
    listed = checksums.get(LISTED + array)
    return listed is None or listed.startswith(checksum.hex(), 8 * int(file.split(".")[1]))


def decoded_ticks(content: bytes, data_type: str) -> tuple[Any, ...]:
    if data_type == "string":
        from numcodecs import VLenUTF8

        return tuple(VLenUTF8().decode(content))
    return tuple(np.frombuffer(content, "<f8").tolist())


def group_document(attributes: dict[str, Any], arrays: dict[str, bytes]) -> bytes:
    """The group's metadata, which opens with its own checksum, and repeats that of its arrays."""
    members = b", ".join(b'"%s": %s' % (name.encode(), own) for name, own in arrays.items())
    rest = (
        b'", %s, "zarr_format": 3, "node_type": "group", "consolidated_metadata": '
        b'{"kind": "inline", "must_understand": false, "metadata": {%s}}}'
    ) % (json.dumps(attributes).encode()[1:], members)
    return b"%s%08x%s" % (CHECKSUM, google_crc32c.value(rest), rest)


def parsed_group(document: bytes) -> dict[str, Any] | None:
    """The group's metadata, or None if it fails its checksum."""
    rest = document[len(CHECKSUM) + 8 :]
    sound = rest and document.startswith(b"%s%08x" % (CHECKSUM, google_crc32c.value(rest)))
    return json.loads(document) if sound else None
