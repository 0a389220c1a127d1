from dataclasses import replace

import numpy as np
import pytest

from tests.builders import in_memory
from widerperson import InputError
from widerperson.data.holding_out import held_out


def named(names):
    truth = in_memory([[]] * len(names))
    images = (
        replace(image, file_name=name) for image, name in zip(truth.images, names, strict=True)
    )
    return replace(truth, images=tuple(images))


def test_the_share_of_photos_is_exact_whatever_their_order():
    names = [f"{first}{second}.jpg" for first in "abcde" for second in "abcdefghij"]
    chosen = [{*np.array(own)[held_out(named(own), 0.2)]} for own in (names, names[::-1])]
    assert (len(chosen[0]), chosen[0]) == (10, chosen[1])


@pytest.mark.parametrize("pattern", ["{}/frame_{:03}.jpg", "{}_jpg.rf.{:x}f.jpg"])
@pytest.mark.parametrize("share", [0.01, 0.2, 0.5, 0.99])
def test_videos_and_variants_stay_whole_and_neither_part_is_empty(pattern, share):
    lengths = dict(hall=30, street=10, yard=8, shop=2)
    owners = np.repeat(list(lengths), list(lengths.values()))
    names = [pattern.format(owner, at) for at, owner in enumerate(owners)]
    is_held = held_out(named(names), share)
    assert 0 < is_held.sum() < len(names)
    assert not {*owners[is_held]} & {*owners[~is_held]}


def test_one_video_or_a_share_in_percent_is_refused():
    video = named([f"frame_{at}.jpg" for at in range(20)])
    with pytest.raises(InputError, match="is one video"):
        held_out(video, 0.2)
    with pytest.raises(InputError, match="expected a share"):
        held_out(video, 20.0)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_the_slices_of_a_frame_stay_together_even_if_its_id_is_0(share):
    truth, origins = named([f"slice_{at}.npy" for at in range(20)]), np.repeat([0, 1], 10)
    slices = (replace(image, origin=int(origins[at])) for at, image in enumerate(truth.images))
    is_held = held_out(replace(truth, images=tuple(slices)), share)
    assert not {*origins[is_held]} & {*origins[~is_held]}
