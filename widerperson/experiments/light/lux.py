"""From a pixel's electrons to the illuminance of the scene, which is what a light meter reads."""

from dataclasses import dataclass

from widerperson.errors import InputError

PHOTONS_PER_LUX_S_UM2 = 11_000  # in the visible band, for daylight
# Typical values. Each varies by several times with the place and the weather.
FAMILIAR_LIGHTS_LUX = {
    "starlight": 0.002,
    "a full moon": 0.2,
    "street lighting": 10,
    "dusk": 100,
    "an overcast day": 1000,
    "daylight": 20_000,
}


@dataclass(frozen=True)
class Optics:
    """A camera that looks at a matt surface.

    Lamp colour and clothing move the result by a factor of two or more, so lux is an estimate.

    >>> round(Optics(f_number=2, exposure_ms=10, pixel_um=3).electrons(lux=10), 2)
    20.05
    """

    f_number: float
    exposure_ms: float
    pixel_um: float  # the pitch, from one pixel to the next
    reflectance: float = 0.18  # that of a photographer's grey card
    transmission: float = 0.9  # of the lens
    efficiency: float = 0.2  # electrons per photon over the visible band, colour filter included

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            option = f"--{name.replace('_', '-')}"
            if name in ("reflectance", "transmission", "efficiency") and not 0 < value <= 1:
                raise InputError(f"{option} is {value:g}; expected a fraction, over 0 and up to 1.")
            if not 1e-6 <= value <= 1e9:
                raise InputError(
                    f"{option} is {value:g}; expected a positive number of usual size."
                )

    def electrons(self, lux: float) -> float:
        """The mean electrons per pixel when this much light falls on the surface."""
        on_sensor_lux = lux * self.reflectance * self.transmission / (4 * self.f_number**2)
        photons = on_sensor_lux * self.exposure_ms / 1000 * self.pixel_um**2 * PHOTONS_PER_LUX_S_UM2
        return photons * self.efficiency

    def describe(self) -> str:
        return (
            f"an f/{self.f_number:g} lens, an exposure of {self.exposure_ms:g} ms and "
            f"{self.pixel_um:g} µm pixels"
        )

    def lux(self, electrons: float) -> float:
        return electrons / self.electrons(1)


def like_familiar_light(lux: float) -> str:
    """Compare an illuminance with the familiar lights. A factor of 1.5 counts as alike.

    >>> [like_familiar_light(lux) for lux in (7, 2, 1e6)]
    ['like street lighting', 'between a full moon and street lighting', 'brighter than daylight']
    """
    for name, typical in FAMILIAR_LIGHTS_LUX.items():
        if 1 / 1.5 <= lux / typical <= 1.5:
            return f"like {name}"
    darker = [name for name, typical in FAMILIAR_LIGHTS_LUX.items() if typical < lux]
    brighter = [name for name in FAMILIAR_LIGHTS_LUX if name not in darker]
    if darker and brighter:
        return f"between {darker[-1]} and {brighter[0]}"
    return f"brighter than {darker[-1]}" if darker else f"darker than {brighter[0]}"
