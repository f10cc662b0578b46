"""Which files hold weights, and where placeholders for them may be put. The isolation and the job both use it."""

OVERLAY_VARIABLE = "MEMTRACE_OVERLAY"  # set for a command whose writes are thrown away; src/renames.cpp reads it too
SAFETENSORS = ".safetensors"
LARGEST_READ_BYTES = 1 << 20  # a tensor up to this size, or a file in another format, is left as it is
_OTHER_FORMATS = (".bin", ".pt", ".pth", ".ckpt", ".gguf", ".h5", ".msgpack", ".ot", ".onnx", ".onnx_data", ".tflite")


def holds_weights(name: str, size: int | None) -> bool:
    return name.endswith(SAFETENSORS) or (name.endswith(_OTHER_FORMATS) and (size is None or size > LARGEST_READ_BYTES))
