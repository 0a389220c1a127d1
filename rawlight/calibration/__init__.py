"""Finding a sensor's gain and read noise from how its variance grows with the signal."""

from rawlight.calibration.curve import Calibration, TransferCurve
from rawlight.calibration.pairs import from_pairs
from rawlight.calibration.single import from_images, from_noise_profiles

__all__ = ["Calibration", "TransferCurve", "from_images", "from_noise_profiles", "from_pairs"]
