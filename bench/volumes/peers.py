"""The ops on images and volumes as other libraries compute them.

They are given f32. SciPy, scikit-image and MedPy work in f64, and their results are rounded once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import medpy.metric.binary
import monai.data.box_utils
import monai.metrics
import numpy as np
import scipy.stats
import skimage.measure
import sklearn.metrics
import torch
import torchvision.ops
from scipy import ndimage


def separable2d(x: Any, along_height: Any, along_width: Any, mode: str) -> Any:
    """This takes the axes in the other order than the op's formula does."""
    across = ndimage.correlate1d(x, along_width, -1, mode=mode)
    return ndimage.correlate1d(across, along_height, -2, mode=mode)


def separable3d(x: Any, along_depth: Any, along_height: Any, along_width: Any, mode: str) -> Any:
    flat = separable2d(x, along_height, along_width, mode)
    return ndimage.correlate1d(flat, along_depth, -3, mode=mode)


def grey(function: Callable[..., Any]) -> Callable[..., Any]:
    def filtered(x: Any, size: int, mode: str, cval: float, footprint: Any = None) -> Any:
        window = np.ones([size] * x.ndim, bool) if footprint is None else footprint
        return function(x, footprint=np.array(window, ndmin=x.ndim), mode=mode, cval=cval)

    return filtered


def binary(function: Callable[..., Any]) -> Callable[..., Any]:
    def filtered(x: Any, connectivity: int, border_value: bool, footprint: Any = None) -> Any:
        cross = ndimage.generate_binary_structure(x.ndim, connectivity)
        window = cross if footprint is None else np.array(footprint, ndmin=x.ndim)
        return function(x, window, border_value=border_value)

    return filtered


median_filter = grey(ndimage.median_filter)
grey_erosion = grey(ndimage.grey_erosion)
grey_dilation = grey(ndimage.grey_dilation)
binary_erosion = binary(ndimage.binary_erosion)
binary_dilation = binary(ndimage.binary_dilation)


def affine_transform(x: Any, matrix: Any, order: int, mode: str, cval: float, out: Any) -> None:
    ndimage.affine_transform(x, matrix, output=out, order=order, mode=mode, cval=cval)


def grid_sampled(x: Any, matrix: Any, order: int, mode: str, out: Any) -> Any:
    """PyTorch's way, through coordinates from −1 to 1 in f32."""
    indices = np.moveaxis(np.indices(out.shape, np.float32), 0, -1)
    places = indices @ matrix[:, :-1].T + matrix[:, -1]
    grid = torch.tensor((2 * places + 1) / np.array(x.shape, np.float32) - 1).flip(-1)
    blend, edges = ["nearest", "bilinear"][order], "border" if mode == "nearest" else "zeros"
    image = torch.tensor(x)[None, None]
    return torch.nn.functional.grid_sample(image, grid[None], blend, edges, False).numpy()


def roi_align(
    x: Any, rois: Any, spatial_scale: float, sampling_ratio: int, aligned: bool, out: Any
) -> Any:
    settings = out.shape[2:], spatial_scale, sampling_ratio, aligned
    return torchvision.ops.roi_align(torch.tensor(x), torch.tensor(rois), *settings).numpy()


def joint_histogram(
    a: Any, b: Any, bins: int, low_a: float, high_a: float, low_b: float, high_b: float
) -> Any:
    ranges = [[low_a, high_a], [low_b, high_b]]
    return np.histogram2d(a.ravel(), b.ravel(), bins, ranges)[0].astype(np.int32)


def mutual_information(counts: Any, normalized: bool) -> Any:
    apart = sum(scipy.stats.entropy(counts.sum(axis), axis=-1) for axis in (1, 2))
    joint = scipy.stats.entropy(counts.reshape(len(counts), -1), axis=-1)
    return apart / joint if normalized else apart - joint


# The middle of each edge of a cell, along width, height and depth, as the table numbers them.
SQUARE = [(0.5, 0), (1, 0.5), (0.5, 1), (0, 0.5)]
POSTS = [(0, 0), (1, 0), (1, 1), (0, 1)]
MIDDLES = [(*it, z) for z in (0, 1) for it in SQUARE] + [(*it, 0.5) for it in POSTS]


@functools.cache
def case_of(corners: tuple[bool, ...]) -> int:
    """Find the row of scikit-image's table that it takes for a cell, from the triangles."""
    if all(corners) or not any(corners):
        return 255 * corners[0]
    cell = np.array(corners, np.float32).reshape(2, 2, 2)
    places, faces, _, _ = skimage.measure.marching_cubes(cell, 0.5, method="lorensen")
    edges = [MIDDLES.index(tuple(it[::-1].round(2))) for it in places[faces[:, ::-1].ravel()]]
    module = skimage.measure._marching_cubes_lewiner
    table = module._to_array(module.mcluts.CASESCLASSIC)
    return [[it for it in row if it >= 0] for row in table.tolist()].index(edges)


def marching_cubes_cases(x: Any, level: float, above: bool) -> Any:
    cells = np.lib.stride_tricks.sliding_window_view(x > level if above else x < level, (2, 2, 2))
    cases = [case_of(tuple(it)) for it in cells.reshape(-1, 8).tolist()]
    return np.array(cases, np.uint8).reshape(cells.shape[:3])


def marching_cubes_vertices(
    x: Any,
    level: float,
    above: bool,
    spacing_depth: float,
    spacing_height: float,
    spacing_width: float,
    vertices: Any,
    count: Any,
) -> None:
    sign, spacing = (1 if above else -1), (spacing_depth, spacing_height, spacing_width)
    found = skimage.measure.marching_cubes(
        sign * x, sign * level, spacing=spacing, method="lorensen"
    )[0]
    vertices[: len(found)], count[...] = found[: len(vertices)], len(found)


def box_iou3d(a: Any, b: Any) -> Any:
    return monai.data.box_utils.box_iou(a, b)


def nms(boxes: Any, scores: Any, iou_threshold: float, keep: Any, count: Any) -> None:
    flat = boxes.shape[-1] == 4
    suppress = torchvision.ops.nms if flat else monai.data.box_utils.non_max_suppression
    for row in range(len(boxes)):
        kept = suppress(torch.tensor(boxes[row]), torch.tensor(scores[row]), iou_threshold)
        keep[row, : len(kept)], count[row] = kept, len(kept)


def distance_transform(
    x: Any, spacing_depth: float, spacing_height: float, spacing_width: float
) -> Any:
    spacing = [spacing_depth, spacing_height, spacing_width][-x.ndim :]
    return ndimage.distance_transform_edt(x, spacing).astype(np.float32)


def each_pair(measure: Callable[..., Any], a: Any, b: Any, spacing: list[float]) -> Any:
    """A volume that is one voxel deep is an image."""
    if a.shape[1] == 1:
        a, b, spacing = a[:, 0], b[:, 0], spacing[1:]
    return np.array([measure(*it, spacing) for it in zip(a, b, strict=True)], np.float32)


def hausdorff_distance(
    a: Any,
    b: Any,
    percentile: float,
    pooled: bool,
    spacing_depth: float,
    spacing_height: float,
    spacing_width: float,
) -> Any:
    def of_monai(a: Any, b: Any, spacing: list[float]) -> float:
        masks = (torch.tensor(it)[None, None] for it in (a, b))
        settings = {"include_background": True, "percentile": percentile, "spacing": spacing}
        return float(monai.metrics.compute_hausdorff_distance(*masks, **settings))

    def of_medpy(a: Any, b: Any, spacing: list[float]) -> float:
        directed = vars(medpy.metric.binary)["__surface_distances"]
        both = np.hstack([directed(a, b, spacing), directed(b, a, spacing)])
        return float(np.percentile(both, percentile))

    spacing = [spacing_depth, spacing_height, spacing_width]
    return each_pair(of_medpy if pooled else of_monai, a, b, spacing)


def mean_surface_distance(
    a: Any, b: Any, pooled: bool, spacing_depth: float, spacing_height: float, spacing_width: float
) -> Any:
    def of_means(a: Any, b: Any, spacing: list[float]) -> Any:
        return (medpy.metric.binary.asd(a, b, spacing) + medpy.metric.binary.asd(b, a, spacing)) / 2

    spacing = [spacing_depth, spacing_height, spacing_width]
    return each_pair(medpy.metric.binary.assd if pooled else of_means, a, b, spacing)


def label_components(x: Any, connectivity: int) -> Any:
    return np.stack([skimage.measure.label(it, connectivity=connectivity) for it in x])


def dice(a: Any, b: Any, max_label: int) -> Any:
    settings = {"labels": range(1, max_label + 1), "average": None, "zero_division": 0}
    return sklearn.metrics.f1_score(a.ravel(), b.ravel(), **settings).astype(np.float32)


def label_statistics(x: Any, labels: Any, max_label: int) -> Any:
    index = np.arange(1, max_label + 1)
    measures = ndimage.mean, ndimage.variance, ndimage.minimum, ndimage.maximum
    count = ndimage.sum_labels(np.ones_like(x), labels, index).astype(np.int32)
    return *(np.asarray(it(x, labels, index), np.float32) for it in measures), count


def label_boxes(labels: Any, max_label: int) -> Any:
    boxes = np.zeros((max_label, 2 * labels.ndim), np.int32)
    for region in skimage.measure.regionprops(labels):
        boxes[region.label - 1] = region.bbox
    return boxes
