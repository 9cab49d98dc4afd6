"""Made from api/option_table.cc by options_test, with TFLQ_UPDATE_DOCS=1. Do not edit."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypeAlias, TypedDict

# fmt: off
Document: TypeAlias = Literal["report", "junit", "layer-csv", "model-explorer", "save-recipe", "c-array", "golden"]


class Flags(TypedDict, total=False):
    synthesize: bool
    signature: str | Sequence[str]
    member: str
    stop_token: int
    label_offset: int
    label_column: str
    label_array: str
    columns: str
    array: str | Sequence[str]
    eval_array: str | Sequence[str]
    reset_state: bool
    max_samples: int
    seed: int
    skip_bad_samples: bool
    preset: str
    normalize_arrays: bool
    resize: Literal["stretch", "crop", "letterbox"]
    letterbox_fill: int
    color_order: Literal["rgb", "bgr"]
    layout: Literal["auto", "nhwc", "nchw"]
    raw_type: str
    sample_rate: int
    mode: Literal["int8", "int16x8", "dynamic", "weight-only", "float16", "auto"]
    target: Literal["litert", "micro", "ethos-u", "gpu", "qualcomm", "npu"]
    runtime: str
    no_dot_products: bool
    integer_only: bool
    io_type: Literal["float", "int8", "uint8", "int16"]
    cache_type: Literal["float", "int8", "int16"]
    lift_normalization: bool
    fold_normalization: bool
    split_outputs: bool
    fuse_lstm: bool
    unroll: bool
    weight_bits: int
    block_size: int
    keep_float: str | Sequence[str]
    keep_8_bit: str | Sequence[str]
    int16: str | Sequence[str]
    effort: Literal["fast", "normal", "best"]
    ranges: Literal["minmax", "percentile", "mse", "kl"]
    no_equalization: bool
    no_bias_correction: bool
    no_weight_rounding: bool
    no_graph_rewrites: bool
    no_rescue: bool
    auto_precision: bool
    metric: Literal["top1", "miou", "map", "perplexity", "cosine"]
    metric_output: str
    output_kind: str | Sequence[str]
    decode: Literal["yolov5", "yolov8", "ssd", "rtdetr"]
    keypoint_values: int
    nms_iou: float
    min_score: float
    max_detections: int
    ignore_class: int
    metric_program: str
    metric_arg: str | Sequence[str]
    min_sqnr: float
    max_drop: float
    min_agreement: float
    max_size: int | str
    max_arena: int | str
    max_float_ops: int
    layers: bool
    operators: bool
    c_name: str
    dump_inputs: str | PathLike[str]
    verbose: bool
    output_name: str
    threads: int
    memory_budget: int | str
    kernels: Literal["tuned", "reference"]
    litert_gpu: bool
