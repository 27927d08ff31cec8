"""A table of real text embeddings: all-MiniLM-L6-v2 over three fields of Debian's package lists."""

import os
import subprocess
from email.parser import HeaderParser
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.database import Columns

MODEL = "Xenova/all-MiniLM-L6-v2"
FIELDS = ("Package", "Description", "Depends")
BATCH, TOKENS = 64, 32


def packages(rows: int) -> Columns:
    """At most `rows` random packages that have every field. Needs `apt-get update`; the result is cached."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "solid-pg" / f"packages-{rows}.npz"
    if not cache.exists():
        listing = subprocess.run(["apt-cache", "dumpavail"], capture_output=True, text=True, check=True).stdout
        records = [HeaderParser().parsestr(paragraph) for paragraph in listing.split("\n\n")]
        records = [record for record in records if all(field in record for field in FIELDS)]
        chosen = [records[i] for i in np.random.default_rng(0).permutation(len(records))[:rows]]
        columns = {field.lower(): embed([str(record[field]) for record in chosen]) for field in FIELDS}
        cache.parent.mkdir(parents=True, exist_ok=True)
        np.savez(cache, allow_pickle=False, **columns)
    with np.load(cache) as archive:
        return dict(archive)


def embed(texts: list[str]) -> NDArray[np.float32]:
    """(texts, 384): the mean of each text's token vectors, at unit length."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    order = np.argsort([len(text) for text in texts])  # Batches of like length need little padding.
    sums = np.empty((len(texts), 384), np.float32)
    for start in range(0, len(texts), BATCH):
        batch = order[start : start + BATCH]
        encodings = tokenizer.encode_batch([texts[i] for i in batch], padding=Padding(), truncation=Truncation(TOKENS))
        ids = np.array([encoding.ids for encoding in encodings])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        tokens = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})[0]
        sums[batch] = np.einsum("btd,bt->bd", tokens, mask)
    sums /= np.linalg.norm(sums, axis=1, keepdims=True)
    return sums
