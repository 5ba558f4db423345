"""Textures and surfaces: where arrays are placed, what `explain` advises, and that no bit changes."""

import numpy as np
import pytest

import lazyarr as la
from lazyarr.runtime import gpu_images
from lazyarr.runtime.device import named
from tests.devices import machines

RNG = np.random.default_rng(20)


def any_bits(dtype, shape=(45, 37)):
    """NaNs with payloads, subnormals and all."""
    raw = RNG.integers(0, 2 if dtype == "bool" else 256, (*shape, np.dtype(dtype).itemsize), np.uint8)
    return raw.view(dtype)[..., 0]


def stencil(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def gather(u):
    return u.ravel()[la.asarray(np.arange(500) * 7 % u.size).eval()]


def require_texels(device, itemsize):
    """The PoCL of the wheel has no texels of two channels."""
    if itemsize not in named(device).target.texels:
        machines.missing(f"this device has no images for elements of {itemsize} bytes")


def through_images(array):
    require_texels(array.device, array.itemsize)
    assert "in an image, as a texture" in repr(la.explain(la.schedule(array, images=True)))
    return array.get()


@pytest.mark.parametrize("program", [stencil, lambda u: u + u.T, gather, lambda u: (u * u).sum(1)])
def test_images_give_the_bits_of_buffers(gpu, program):
    values = RNG.standard_normal((40, 40), np.float32)
    values[::3] *= np.float32(1e-40)
    u = la.asarray(values).eval()
    assert through_images(program(u)).tobytes() == program(u).get().tobytes()


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64", "complex64", "complex128"])
def test_every_size_of_element_comes_back_as_it_was(gpu, dtype):
    values = any_bits(dtype)
    u = la.asarray(values).eval()
    assert through_images(gather(u)).tobytes() == gather(u).get().tobytes()


def test_a_time_loop_writes_surfaces_and_takes_turns_in_two(gpu):
    require_texels(gpu, 8)

    def run(images):
        u = la.asarray(np.sin(np.arange(200.0 * 200)).reshape(200, 200)).eval()
        for _ in range(4):
            u = la.schedule(u + 0.1 * (u.T - u), images=images)
        return u

    text = repr(la.explain(run(True)))
    assert text.count("is in a texture, as the schedule asks") == 1
    assert text.count("is in a surface, as the schedule asks") == 3
    assert "copy 1 of 200 by 200" in text
    assert "copy 2" not in text
    assert run(True).get().tobytes() == run(False).get().tobytes()


def test_an_array_that_was_written_in_part_is_copied_whole(gpu):
    u = la.asarray(values := RNG.random((40, 40))).eval()
    u[3:5] = values[3:5] = 7
    np.testing.assert_array_equal(through_images(stencil(u)), stencil(values))


def test_the_model_only_advises(gpu):
    u = la.ones((512, 512), "float32").eval()
    along, across = repr(la.explain(stencil(u))), repr(la.explain(la.broadcast_to(u[:, 5], (4096, 512)) + 1))
    assert "could be in a texture: locality favours a buffer" in along
    assert "could be in a texture: locality favours an image" in across
    assert "in an image" not in along + across


@pytest.mark.parametrize(("limits", "reason"), [({"texels": ()}, "has no image"), ({"image_side": 16}, "is larger")])
def test_what_does_not_fit_stays_in_a_buffer(gpu, limits, reason):
    require_texels(gpu, 8)
    with la.config(device=machines.variant(gpu, **limits)):
        u = la.asarray(values := RNG.random((40, 40))).eval()
        text = repr(la.explain(result := la.schedule(stencil(u), images=True)))
        assert "stays in a buffer" in text
        assert reason in text
        np.testing.assert_array_equal(result.get(), stencil(values))


def test_idle_images_are_let_go(gpu, monkeypatch):
    monkeypatch.setattr(gpu_images, "MAX_IDLE", 1)
    for rows in range(30, 34):
        assert not through_images(stencil(la.asarray(np.ones((rows, 40))).eval())).any()
    assert len(named(gpu).images.made) == 2


@pytest.mark.cpu_only
def test_the_cpu_ignores_images():
    u = la.ones((40, 40)).eval()
    assert la.explain(la.schedule(stencil(u), images=True)).ir() == la.explain(stencil(u)).ir()
