"""RAW frames as electrons, darkened with a real sensor's noise."""

from rawlight.boxes import mean_electrons, saturated_share
from rawlight.darkening import VARIANTS, darken
from rawlight.developing import develop, unprocess
from rawlight.errors import InputError
from rawlight.frame import Frame
from rawlight.io import read, write
from rawlight.profile import Profile
from rawlight.sensor import Sensor, to_dn, to_electrons

__all__ = [
    "VARIANTS",
    "Frame",
    "InputError",
    "Profile",
    "Sensor",
    "darken",
    "develop",
    "mean_electrons",
    "read",
    "saturated_share",
    "to_dn",
    "to_electrons",
    "unprocess",
    "write",
]
