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


def array_metadata(
    dimensions: dict[str, int], rows: int, data_type: str, attributes: dict[str, Any], packed: bool
) -> dict[str, Any]:
    """An array that is chunked along its first dimension only, `rows` at a time."""
    shape = list(dimensions.values())
    codecs: list[dict[str, Any]] = [{"name": "bytes", "configuration": {"endian": "little"}}]
    if data_type == "string":
        codecs = [{"name": "vlen-utf8", "configuration": {}}]
    if packed:
        codecs.append({"name": "blosc", "configuration": BLOSC})
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [rows, *shape[1:]]}},
        # A dot keeps the chunks beside their metadata, which saves two directories an array.
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": "" if data_type == "string" else "NaN",
        "codecs": [*codecs, {"name": "crc32c"}],
        "dimension_names": list(dimensions),
        "attributes": attributes,
    }


def chunk_rows(metadata: dict[str, Any]) -> int:
    return metadata["chunk_grid"]["configuration"]["chunk_shape"][0]


def chunk_name(array: str, index: int, dimensions: int) -> str:
    return f"{array}/c.{index}" + ".0" * (dimensions - 1)


def encoded(values: np.ndarray, packed: bool = False) -> tuple[Any, bytes]:
    """A chunk's content and the checksum that follows it."""
    if values.dtype.kind == "U":
        from numcodecs import VLenUTF8

        content: Any = bytes(VLenUTF8().encode(values.astype(object)))
    elif packed:
        from numcodecs import Blosc

        content = Blosc("zstd", 1, Blosc.SHUFFLE).encode(values)
    else:
        content = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    return content, google_crc32c.value(content).to_bytes(4, "little")


def verified(chunk: bytes) -> np.ndarray | None:
    """A chunk's content, or None if it fails its checksum."""
    content = np.frombuffer(chunk, np.uint8)[:-4]
    sound = len(content) and google_crc32c.value(content) == int.from_bytes(chunk[-4:], "little")
    return content if sound else None


def decoded_ticks(content: np.ndarray, data_type: str) -> tuple[Any, ...]:
    if data_type == "string":
        from numcodecs import VLenUTF8

        return tuple(VLenUTF8().decode(content.tobytes()))
    return tuple(content.view("<f8").tolist())


def group_document(attributes: dict[str, Any], arrays: dict[str, bytes]) -> bytes:
    """The group's metadata, with its arrays' consolidated. It opens with its own checksum."""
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
