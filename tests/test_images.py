import numpy as np
import pytest
from skimage.transform import estimate_transform, resize_local_mean, warp

from fastcross import align_face, downsample


@pytest.mark.parametrize("shape", [(6, 3), (1, 1), (31, 23), (10, 7)])
def test_downsampling_takes_means_of_areas(rng, shape):
    images = rng.integers(256, size=(5, 31, 23, 3), dtype=np.uint8)
    expected = np.array(
        [resize_local_mean(i, shape, preserve_range=True, channel_axis=-1) for i in images]
    )
    np.testing.assert_allclose(downsample(images, shape, color=True), expected)
    np.testing.assert_allclose(downsample(images[..., 1], shape), expected[..., 1])
    np.testing.assert_allclose(downsample(images[2, :, :, 0].tolist(), shape), expected[2, :, :, 0])


@pytest.mark.parametrize(
    "eyes", [[(140, 150), (170, 160)], [(110, 170), (200, 130)], [(160, 150), (150, 150)]]
)
def test_eyes_land_where_they_are_sent(eyes):
    rows, columns = np.mgrid[:300, :320]
    coordinates = np.stack([columns, rows], axis=-1)  # each pixel holds its own (x, y)
    aligned = align_face(coordinates, eyes, (40, 50), to=[(15, 18), (35, 18)], color=True)
    np.testing.assert_allclose(aligned[18, [15, 35]], eyes, atol=1e-9)
    across, down = aligned[20, 21] - aligned[20, 20], aligned[21, 20] - aligned[20, 20]
    np.testing.assert_allclose(down, [-across[1], across[0]], atol=1e-9)  # no mirror, no shear


def test_a_stack_equals_plain_warps(rng):
    images, to = (
        rng.integers(256, size=(4, 60, 50), dtype=np.uint8),
        np.array([(14.5, 24.5), (24.5, 24.5)]),
    )
    eyes = (
        np.array([(20, 25), (27, 25)])
        + rng.uniform(-1, 1, (4, 2, 2))
        + [[[0]], [[-18]], [[20]], [[5]]]
    )
    for image, points, aligned in zip(
        images, eyes, align_face(images, eyes, (50, 40)), strict=True
    ):
        back = estimate_transform("similarity", to, points)
        expected = warp(image, back, output_shape=(50, 40), mode="edge", preserve_range=True)
        np.testing.assert_allclose(aligned, expected, atol=1e-8)


def test_shrinking_does_not_alias():
    stripes = np.tile([0, 255], (200, 100))
    assert (
        np.abs(
            align_face(stripes, [(80, 100), (120, 100)], (20, 20), to=[(5, 9), (15, 9)]) - 127.5
        ).max()
        < 1
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda i: downsample(i, (30, 3)), "larger than the images"),
        (lambda i: downsample(i, 3), r"must be \(height, width\)"),
        (lambda i: downsample(i, (0, 3)), "at least 1"),
        (lambda i: downsample(i[0, 0], (1, 1)), "images has shape"),
        (lambda i: downsample([i[0], i[1, :5]], (2, 2)), "one shape"),
        (lambda i: downsample(i * np.nan, (2, 2)), "NaN or infinity in image 0"),
        (lambda i: align_face(i * np.inf, [(1, 1), (5, 1)]), "NaN or infinity"),
        (lambda i: align_face(i, [(1, 1), (1, 1)]), "two different"),
        (lambda i: align_face(i, [(15, 1), (15, 5)]), "outside image 0"),
        (lambda i: align_face(i, np.ones((2, 2, 2))), "each of 3"),
        (lambda i: align_face(i.T, [(5, 5), (15, 5)]), "pass color=True"),
        (lambda i: downsample(i.T, (5, 5)), "pass color=True"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((3, 20, 10)))
