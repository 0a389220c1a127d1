import numpy as np
import pytest

from tests.builders import in_memory
from widerperson import InputError
from widerperson.plugin.datasets.dataset import PedestrianDataset, random_share


def test_shares_are_seeded_nested_and_keep_each_images_boxes():
    truth = in_memory([[[at, 0, at + 9, 30]] * (at % 3) for at in range(64)])

    def ids(fraction, seed=0):
        share = random_share(truth, fraction, np.random.default_rng(seed))
        owners = [share.images[at].id for at in share.image_index]
        assert owners == share.boxes_xyxy[:, 0].tolist()
        assert len(owners) == sum(image.id % 3 for image in share.images)
        return {image.id for image in share.images}

    assert [len(ids(fraction)) for fraction in (0.001, 1 / 8, 1 / 2, 1)] == [1, 8, 32, 64]
    assert ids(1 / 8) < ids(1 / 4) < ids(1 / 2) == ids(1 / 2) != ids(1 / 2, seed=1)


def test_a_fraction_is_for_training(scenes):
    assert len(PedestrianDataset(scenes, "train", fraction=0.5)) == 3
    with pytest.raises(InputError, match="scoring needs the whole split"):
        PedestrianDataset(scenes, "val", fraction=0.5, test_mode=True)
    with pytest.raises(InputError, match="up to 1"):
        PedestrianDataset(scenes, "train", fraction=50)
