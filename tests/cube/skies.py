"""Small cubes for tests, written with astropy alone."""

import numpy as np
from astropy.io import fits

HI_HZ = 1420405751.768
LIGHT_KMS = 299792.458
CHANNEL_KMS = 1.64892
SHAPE = (24, 20, 28)


def cards(shape=SHAPE, **changes):
    """A tidy header on the search grid's own sampling, centred on l 130, b 0, -50 km/s. None removes a card."""
    channel, row, column = ((n + 1) / 2 for n in shape)
    plain = {"CTYPE1": "GLON-CAR", "CUNIT1": "deg", "CRVAL1": 130.0, "CRPIX1": column, "CDELT1": -0.02}
    plain |= {"CTYPE2": "GLAT-CAR", "CUNIT2": "deg", "CRVAL2": 0.0, "CRPIX2": row, "CDELT2": 0.02}
    plain |= {"CTYPE3": "VRAD", "CUNIT3": "km/s", "CRVAL3": -50.0, "CRPIX3": channel, "CDELT3": CHANNEL_KMS}
    plain |= {"SPECSYS": "LSRK", "RESTFRQ": HI_HZ, "BUNIT": "K", "BMAJ": 0.02, "BMIN": 0.02}
    return {key: value for key, value in (plain | changes).items() if value is not None}


def header(values):
    made = fits.Header()
    made.update(values)
    return made


def write(path, data, *extensions, **changes):
    """`changes` go on top of `cards`, and may give BSCALE and BZERO for data that is already scaled."""
    hdu = fits.PrimaryHDU(data)
    hdu.header.update(cards((1, 1, *data.shape)[-3:], **changes))
    fits.HDUList([hdu, *extensions]).writeto(path, overwrite=True, output_verify="ignore")
    return path


def write_hollow(path, made):
    """A file of the size that a header claims, which takes no room on disk and holds zeros."""
    size = abs(made["BITPIX"]) // 8 * np.prod([made[f"NAXIS{i + 1}"] for i in range(made["NAXIS"])])
    with path.open("wb") as file:
        file.truncate(file.write(made.tostring().encode()) + size + -size % 2880)
    return path


def noise(shape=SHAPE, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def sky(shape=SHAPE):
    return 40 + 2 * noise(shape)


def clouds(size, seed):
    """A positive map with a mean of 1 and the power spectrum of interstellar HI."""
    k = np.hypot(*np.meshgrid(np.fft.fftfreq(size), np.fft.fftfreq(size)))
    field = np.fft.ifft2(np.fft.fft2(noise((size, size), seed)) * np.where(k > 0, k, np.inf) ** -1.5).real
    field = np.exp(0.4 * field / field.std())
    return field / field.mean()


def binned(data, *sizes):
    split = [n for length, size in zip(data.shape, sizes, strict=True) for n in (length // size, size)]
    return data.reshape(split).mean((1, 3, 5))
