"""Preparing faces: alignment by the eyes, and downsampling."""

import numpy as np
from scipy.ndimage import gaussian_filter

from fastcross.data.arrays import Array, Data
from fastcross.data.rows import read_array
from fastcross.data.sources import computed
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.checks import check_count
from fastcross.runtime.memory import check_memory
from fastcross.runtime.threads import cut, run_tasks

_BLOCK_ITEMS = 2**17
# Where the eyes go by default, as shares of the width and height; near those of the CUFS crops.
_EYE_SHARES = np.array([[0.375, 0.5], [0.625, 0.5]])


def downsample(images: Data, shape: tuple[int, int], *, color: bool = False) -> Array:
    """Shrink images, so that each new pixel is the mean of the area that it covers.

    Parameters
    ----------
    images : array-like of shape (height, width) or (n_images, height, width)
        One image or a stack. With `color`, there is a last axis of channels.
    shape : tuple of (height, width)
        The size of the result, no larger than the images.
    color : bool, default=False
        Whether the last axis holds channels.

    Returns
    -------
    ndarray
        The image or the stack at the new size, in float64, with values in their old range.

    See Also
    --------
    align_face : Put the eyes of faces on fixed points.
    GridBridge : A bridge between images of one size.

    Examples
    --------
    >>> from fastcross import downsample
    >>> downsample([[0, 2, 8, 8], [4, 6, 8, 8]], (1, 2))
    array([[3., 8.]])
    """
    stack, single = _as_stack(images, color)
    height, width = _as_shape(shape)
    if height > stack.shape[1] or width > stack.shape[2]:
        raise ValueError(f"shape {shape} is larger than the images, {_size(stack)}")
    down, across = _area_weights(stack.shape[1], height), _area_weights(stack.shape[2], width)
    out = np.empty((len(stack), height, width, *stack.shape[3:]))

    def shrink(block: slice) -> None:
        part = np.asarray(stack[block], np.float64)
        with np.errstate(all="ignore"):
            rows = (down @ part.reshape(*part.shape[:2], -1)).reshape(
                len(part), height, *part.shape[2:]
            )
            out[block] = across @ rows if color else rows @ across.T
        if not np.isfinite(out[block]).all():
            _check_pixels(part, block.start)

    with serial_blas():
        run_tasks(shrink, cut(len(stack), max(_BLOCK_ITEMS // stack[0].size, 1)))
    return out[0] if single else out


def _area_weights(old: int, new: int) -> Array:
    """The share of each new pixel that each old one covers, (new, old)."""
    starts, pixels = np.arange(new)[:, None] * old, np.arange(old) * new
    return np.maximum(np.minimum(starts + old, pixels + new) - np.maximum(starts, pixels), 0) / old


def align_face(
    images: Data,
    eyes: Data,
    shape: tuple[int, int] = (250, 200),
    *,
    to: Data = None,
    color: bool = False,
) -> Array:
    """Rotate, scale and crop faces so that their eyes land on fixed points.

    Interpolation is bilinear, after smoothing where the face shrinks. Beyond the border, the edge
    pixels repeat. It needs scikit-image, which the ``images`` extra installs.

    Parameters
    ----------
    images : array-like of shape (height, width) or (n_images, height, width)
        One image or a stack. With `color`, there is a last axis of channels.
    eyes : array-like of shape (2, 2) or (n_images, 2, 2)
        The (x, y) of each eye, that on the image's left first. x counts columns and y rows, from 0
        at the centre of the top left pixel.
    shape : tuple of (height, width), default=(250, 200)
        The size of the result.
    to : array-like of shape (2, 2), default=None
        Where the eyes go. None is half way down, a quarter of the width apart.
    color : bool, default=False
        Whether the last axis holds channels.

    Returns
    -------
    ndarray
        The image or the stack at the new size, in float64, with values in their old range.

    See Also
    --------
    downsample : Shrink images.
    CrossMatcher : Match the aligned faces.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import align_face
    >>> image = np.zeros((9, 9))
    >>> image[2, 4] = image[6, 4] = 1  # a face on its side
    >>> face = align_face(image, eyes=[(4, 2), (4, 6)], shape=(3, 7), to=[(1, 1), (5, 1)])
    >>> np.argwhere(face > 0.5).tolist()
    [[1, 1], [1, 5]]
    """
    from skimage.transform import warp

    stack, single = _as_stack(images, color)
    height, width = _as_shape(shape)
    sources = _as_eyes(eyes, "eyes", len(stack))
    (targets,) = _as_eyes(_EYE_SHARES * (width, height) - 0.5 if to is None else to, "to", 1)
    _check_inside(sources, stack)
    check_memory(stack[:, 0, 0].size * height * width, "the faces", "take fewer")
    out = np.empty((len(stack), height, width, *stack.shape[3:]))

    def align(index: int) -> None:
        # As complex numbers, the map from the result back to the image is z ↦ turn · z + shift.
        turn = (sources[index, 1] - sources[index, 0]) / (targets[1] - targets[0])
        shift = sources[index, 0] - turn * targets[0]
        image, blur = stack[index], max(abs(turn) - 1, 0) / 2
        _check_pixels(image[None], index)
        corners = turn * np.array([0, width, height * 1j, width + height * 1j]) + shift
        rows, columns = (
            _covering(ends, 4 * blur + 2, size)
            for ends, size in zip((corners.imag, corners.real), image.shape, strict=False)
        )
        image = image[rows, columns].astype(np.float64)
        shift -= complex(columns.start, rows.start)
        if blur > 0.125:  # below this the filter is one pixel wide
            image = gaussian_filter(image, blur, mode="nearest", axes=(0, 1))
        matrix = np.array(
            [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
        )
        out[index] = warp(
            image, matrix, output_shape=(height, width), order=1, mode="edge", clip=False
        )

    run_tasks(align, range(len(stack)))
    return out[0] if single else out


def _covering(ends: Array, margin: float, size: int) -> slice:
    """The pixels along one axis that the crop can touch."""
    start = int(np.clip(ends.min() - margin, 0, size - 1))
    return slice(start, int(np.clip(ends.max() + margin + 1, start + 1, size)))


def _as_stack(images: Data, color: bool) -> tuple[Array, bool]:
    """A stack of images, and whether they came as one image."""
    try:
        array = read_array(computed(images), "images")
    except ValueError as error:
        raise ValueError("images must all have one shape: pass others one at a time") from error
    if array.dtype.kind not in "fiub":
        raise ValueError(f"images must hold real numbers, not {array.dtype}")
    single = array.ndim == 2 + color
    if not (single or array.ndim == 3 + color) or not array.size:
        form = "height, width, channels" if color else "height, width"
        raise ValueError(
            f"images has shape {array.shape}, but with color={color} must be ({form}) or (images, {form})"
        )
    return (array[None] if single else array), single


def _size(stack: Array) -> str:
    """For messages. One colour image looks like a stack of very narrow grey ones."""
    is_narrow = stack.ndim == 3 and stack.shape[2] in (3, 4)
    hint = " (for a colour image, pass color=True)" if is_narrow else ""
    return f"{stack.shape[1]} high and {stack.shape[2]} wide{hint}"


def _check_inside(eyes: Array, stack: Array) -> None:
    points = np.stack([eyes.imag, eyes.real], axis=-1) + 0.5
    outside = ((points < 0) | (points > stack.shape[1:3])).any(axis=(1, 2))
    if outside.any():
        raise ValueError(
            f"eyes lie outside image {outside.argmax()}, which is {_size(stack)}: "
            "give each eye as (x, y), the column first"
        )


def _as_shape(shape: tuple[int, int]) -> tuple[int, int]:
    if np.shape(shape) != (2,):
        raise ValueError(f"shape must be (height, width), not {shape!r}")
    return check_count(shape[0], "the height in shape"), check_count(shape[1], "the width in shape")


def _as_eyes(eyes: Data, name: str, count: int) -> Array:
    """Each image's two eyes, as x + iy."""
    points = read_array(eyes, name).astype(np.float64)
    if points.shape not in ((2, 2), (count, 2, 2)):
        raise ValueError(
            f"{name} has shape {points.shape}, but must be ((x, y), (x, y)), or that for each of {count} "
            "image(s); for one colour image, pass color=True"
        )
    if not np.isfinite(points).all() or (points[..., 0, :] == points[..., 1, :]).all(axis=-1).any():
        raise ValueError(f"{name} must be two different finite points for each image")
    return np.broadcast_to(points[..., 0] + 1j * points[..., 1], (count, 2))


def _check_pixels(stack: Array, first: int) -> None:
    if stack.dtype.kind == "f" and not np.isfinite(stack).all():
        index, row, column = np.argwhere(~np.isfinite(stack))[0][:3]
        raise ValueError(
            f"images contains NaN or infinity in image {first + index}, at row {row}, column {column}"
        )
